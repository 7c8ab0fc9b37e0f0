// What /proc says about a process. Nothing here disturbs it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dowse::process {

std::vector<pid_t> AllProcesses();

// The words of /proc/PID/stat that follow the name.
std::vector<std::string> StatFieldsOf(pid_t pid);

// The lines of /proc/PID/status, as read at one moment.
class StatusFile {
 public:
  explicit StatusFile(pid_t pid);

  bool exists() const { return !text_.empty(); }

  // Empty if there is no such line.
  std::vector<std::string> Words(std::string_view key) const;
  uint64_t Number(std::string_view key, int base = 10) const;

  char state() const;
  uint64_t anonymous_bytes() const { return (Number("RssAnon") + Number("VmSwap")) << 10U; }

 private:
  std::string text_;
};

// Empty for a kernel thread or a zombie.
std::vector<std::string> CommandOf(pid_t pid);

// As the process sees it, also if it has been deleted. Empty without permission.
std::string ExecutablePathOf(pid_t pid);

// The ID in its os-release, such as "debian". Empty if it has none.
std::string DistributionOf(pid_t pid);

// Changes when the process runs another program, or the pid is used again. Empty if it has gone.
std::string ImageIdentityOf(pid_t pid);

// In seconds since the epoch.
time_t StartTimeOf(pid_t pid);

// `kind` is a name in /proc/PID/ns. Zero without permission.
ino_t NamespaceOf(pid_t pid, const char* kind);

// The number by which that process's user namespace knows one of our users.
uid_t UidAsSeenBy(pid_t pid, uid_t uid);

// Whether that user could trace the process without us. With no user, it is true.
bool BelongsTo(pid_t pid, std::optional<uid_t> user);

}  // namespace dowse::process
