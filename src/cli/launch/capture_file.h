// The file that a command records to. What was there before is kept until recording really starts.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/files.h"
#include "base/status.h"

namespace dowse::cli {

class CaptureFile {
 public:
  // Without a `chosen` name it takes NAME.PID.dowse, or the next name that is free.
  static Result<CaptureFile> Open(const std::optional<std::string>& chosen,
                                  const std::string& program, pid_t pid);

  void Empty() const;
  void Discard() const;

  // Tells other commands that the recording is over.
  void Unlock() const;

  // Invalid for a pipe or a device. It still works if the file has been renamed.
  UniqueFd OpenForReading() const;

  UniqueFd Duplicate() const;

  // A profiled `make clean` or `git clean` may delete the file while it is written.
  bool is_deleted() const;

  // A copy under the old name or, if that is taken or its folder gone, in the current folder.
  Result<CaptureFile> Restored() const;

  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }

 private:
  UniqueFd fd_;
  std::string path_;
  bool is_new_ = false;
  bool had_name_ = false;
};

}  // namespace dowse::cli
