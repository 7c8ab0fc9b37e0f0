#include "process/pidfd.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "process/facts.h"

namespace dowse::process {
namespace {

// Linux 6.15 and later keep the status after the parent has reaped the process.
std::optional<int> StatusAfterReaping(int pidfd) {
  struct Info {
    uint64_t mask;
    std::array<uint32_t, 13> identities;
    int32_t exit_code;
  };
  static_assert(sizeof(Info) == 64);
  constexpr uint64_t kExitMask = 8;
  Info info{.mask = kExitMask};
  if (ioctl(pidfd, _IOWR(0xff, 11, Info), &info) != 0 || (info.mask & kExitMask) == 0) return {};
  return info.exit_code;
}

std::optional<int> StatusOfZombie(int pidfd, pid_t pid) {
  constexpr size_t kExitCodeAfterName = 49;
  const std::vector<std::string> fields = StatFieldsOf(pid);
  // If it has been reaped meanwhile, the text may be about another process.
  if (fields.size() <= kExitCodeAfterName || PidOf(pidfd) != pid) return {};
  const auto status =
      static_cast<int>(std::strtol(fields[kExitCodeAfterName].c_str(), nullptr, 10));
  // Zero is also what a reader without permission is shown.
  if (status == 0 && geteuid() != 0) return {};
  return status;
}

}  // namespace

UniqueFd OpenPidfd(pid_t pid) {
  return UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
}

std::optional<pid_t> PidOf(int pidfd) {
  const std::string text = ReadFile(fmt::format("/proc/self/fdinfo/{}", pidfd));
  const size_t field = text.find("\nPid:");
  const long pid = field == std::string::npos ? 0 : std::strtol(&text[field + 5], nullptr, 10);
  if (pid <= 0) return {};
  return static_cast<pid_t>(pid);
}

bool HasExited(int pidfd) {
  pollfd exited{pidfd, POLLIN, 0};
  return poll(&exited, 1, 0) > 0;
}

bool MayBeSameProcess(int left, int right) {
  struct stat one {};
  struct stat other {};
  return fstat(left, &one) != 0 || fstat(right, &other) != 0 || one.st_ino == other.st_ino;
}

std::optional<int> WaitStatusOf(int pidfd, pid_t pid) {
  if (const auto status = StatusAfterReaping(pidfd)) return status;
  if (const auto status = StatusOfZombie(pidfd, pid)) return status;
  return StatusAfterReaping(pidfd);
}

}  // namespace dowse::process
