#include "base/output_file.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <tuple>

#include "base/files.h"

namespace dowse {
namespace {

// Empty for /dev/stdout and its like, which stand for a descriptor that the caller has opened.
std::filesystem::path FollowLinks(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  for (int left = kMostLinks; left != 0 && is_symlink(path, ignored); --left) {
    const std::filesystem::path folder = canonical(absolute(path, ignored).parent_path(), ignored);
    if (folder.string().starts_with("/proc/")) return {};
    path = folder / read_symlink(path, ignored);
  }
  return absolute(path, ignored);
}

}  // namespace

Status WriteOutput(const std::string& name, const std::function<bool(int fd)>& write) {
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  struct stat old {};
  const bool exists = stat(name.c_str(), &old) == 0;
  const std::filesystem::path path = FollowLinks(name);
  if (name == "-" || path.empty() || (exists && !S_ISREG(old.st_mode))) {
    const UniqueFd stream(name == "-" ? dup(STDOUT_FILENO)
                                      : open(name.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    return stream.valid() && write(stream.get()) ? Status() : SystemError("cannot write {}", name);
  }
  if (exists && access(name.c_str(), W_OK) != 0) return SystemError("cannot write {}", name);

  // Where the file can start without a name, even a kill leaves nothing behind.
  const std::string temporary = path.parent_path() / fmt::format(".dowse-{:x}", arc4random());
  UniqueFd file(open(path.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  const bool is_nameless = file.valid();
  if (!is_nameless)
    file = UniqueFd(open(temporary.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
  if (!file.valid()) return SystemError("cannot create {}", name);
  const absl::Cleanup remove = [&] { unlink(temporary.c_str()); };
  // Only root may give files away.
  if (exists) std::ignore = fchown(file.get(), old.st_uid, old.st_gid);
  const std::string link = fmt::format("/proc/self/fd/{}", file.get());
  if (!write(file.get()) ||
      (exists && (fchmod(file.get(), old.st_mode & 0777) != 0 || fdatasync(file.get()) != 0)) ||
      (is_nameless &&
       linkat(AT_FDCWD, link.c_str(), AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW) != 0) ||
      rename(temporary.c_str(), path.c_str()) != 0)
    return SystemError("cannot write {}{}", name, exists ? ", which is unchanged" : "");
  return {};
}

}  // namespace dowse
