#include "cli/launch/capture_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <tuple>

#include "base/text.h"

namespace dowse::cli {
namespace {

bool HasName(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

// Takes the lock if it can. The helper of a dowse that was killed holds it for a moment longer.
bool IsLockedByAnother(int fd) {
  for (int tries = 0; tries < 50; ++tries) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return false;
    usleep(10'000);
  }
  return true;
}

}  // namespace

Result<CaptureFile> CaptureFile::Open(const std::optional<std::string>& chosen,
                                      const std::string& program, pid_t pid) {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_CLOEXEC;
  if (chosen == "-") return Error("standard output belongs to the program; give -o a file name");
  CaptureFile file;
  for (int attempt = 0; !file.fd_.valid(); ++attempt) {
    file.path_ = chosen.value_or(fmt::format("{}.{}{}.dowse", BaseName(program).substr(0, 200), pid,
                                             attempt == 0 ? "" : fmt::format(".{}", attempt)));
    file.fd_ = UniqueFd(open(file.path_.c_str(), kFlags | O_EXCL, 0666));
    file.is_new_ = file.fd_.valid();
    if (!file.is_new_ && errno == EEXIST) {
      if (!chosen) continue;
      file.fd_ = UniqueFd(open(file.path_.c_str(), kFlags, 0666));
    }
    if (!file.fd_.valid()) return SystemError("cannot write the capture {}", file.path_);
  }
  struct stat status {};
  if (fstat(file.fd(), &status) == 0 && S_ISREG(status.st_mode) && IsLockedByAnother(file.fd())) {
    return Error("{} is being written by another dowse; choose another -o", file.path_);
  }
  file.had_name_ = HasName(file.fd());
  return file;
}

// A pipe refuses, and need not.
void CaptureFile::Empty() const { std::ignore = ftruncate(fd(), 0); }

void CaptureFile::Discard() const {
  if (is_new_) unlink(path_.c_str());
}

bool CaptureFile::is_deleted() const { return had_name_ && !HasName(fd()); }

Result<CaptureFile> CaptureFile::Restored() const {
  const bool is_name_free = access(path_.c_str(), F_OK) != 0;
  auto copy = is_name_free ? Open(path_, "", 0) : Error("the name is taken");
  if (!copy.ok()) copy = Open(std::nullopt, "restored", getpid());
  DOWSE_TRY(copy.status());
  const UniqueFd written = OpenForReading();
  while (const ssize_t sent = sendfile(copy->fd(), written.get(), nullptr, 1U << 30U)) {
    if (sent < 0) return SystemError("cannot write the capture {}", copy->path());
  }
  copy->Unlock();
  return copy;
}

UniqueFd CaptureFile::Duplicate() const { return UniqueFd(fcntl(fd(), F_DUPFD_CLOEXEC, 0)); }

void CaptureFile::Unlock() const { flock(fd(), LOCK_UN); }

UniqueFd CaptureFile::OpenForReading() const {
  return OpenRegularFile(fmt::format("/proc/self/fd/{}", fd()));
}

}  // namespace dowse::cli
