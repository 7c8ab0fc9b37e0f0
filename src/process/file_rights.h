// Lets a thread of a root daemon open files as the user whom it works for.
//
// Programs name their libraries, debug files and maps themselves, and can become set-user-id ones
// at any time. With the user's rights the kernel refuses whatever that user could not read, in
// /proc too.
#pragma once

#include <sys/types.h>

#include <vector>

namespace dowse::process {

struct FileRights {
  static FileRights OfThisThread();
  static FileRights OfUser(uid_t user);

  uid_t user = 0;
  gid_t group = 0;
  std::vector<gid_t> groups;

  bool operator==(const FileRights&) const = default;
};

// Holds for the calling thread alone. Threads that it starts meanwhile keep the rights for good.
class ScopedFileRights {
 public:
  explicit ScopedFileRights(const FileRights& rights);
  ScopedFileRights(const ScopedFileRights&) = delete;
  ScopedFileRights& operator=(const ScopedFileRights&) = delete;
  ~ScopedFileRights();

  // False without CAP_SETUID and CAP_SETGID.
  bool is_in_force() const { return is_in_force_; }

 private:
  FileRights before_ = FileRights::OfThisThread();
  bool is_in_force_;
};

}  // namespace dowse::process
