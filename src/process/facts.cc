#include "process/facts.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <sstream>

#include "base/files.h"
#include "process/threads.h"

namespace dowse::process {
namespace {

constexpr size_t kMostCommandBytes = 4096;

std::string PathTo(pid_t pid, std::string_view file) {
  return fmt::format("/proc/{}/{}", pid, file);
}

uint64_t StartTicksOf(pid_t pid) {
  constexpr size_t kStartAfterName = 19;
  const std::vector<std::string> fields = StatFieldsOf(pid);
  return fields.size() > kStartAfterName ? std::stoull(fields[kStartAfterName]) : 0;
}

}  // namespace

std::vector<std::string> StatFieldsOf(pid_t pid) {
  const std::string text = ReadFile(PathTo(pid, "stat"));
  return absl::StrSplit(text.substr(text.rfind(')') + 1), ' ', absl::SkipEmpty());
}

std::vector<pid_t> AllProcesses() {
  std::vector<pid_t> pids;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end;
       entry.increment(error)) {
    if (pid_t pid = 0; absl::SimpleAtoi(entry->path().filename().native(), &pid))
      pids.push_back(pid);
  }
  return pids;
}

StatusFile::StatusFile(pid_t pid) : text_(ReadFile(PathTo(pid, "status"))) {}

std::vector<std::string> StatusFile::Words(std::string_view key) const {
  size_t start = text_.find(fmt::format("\n{}:", key));
  if (start == std::string::npos) return {};
  start += key.size() + 2;
  return absl::StrSplit(text_.substr(start, text_.find('\n', start) - start),
                        absl::ByAnyChar(" \t"), absl::SkipEmpty());
}

uint64_t StatusFile::Number(std::string_view key, int base) const {
  const std::vector<std::string> words = Words(key);
  return words.empty() ? 0 : std::strtoull(words[0].c_str(), nullptr, base);
}

char StatusFile::state() const {
  const std::vector<std::string> words = Words("State");
  return words.empty() ? 'X' : words[0][0];
}

std::vector<std::string> CommandOf(pid_t pid) {
  const UniqueFd file(open(PathTo(pid, "cmdline").c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  ReadUpTo(file.get(), kMostCommandBytes, text);
  text.erase(text.find_last_not_of('\0') + 1);
  if (text.empty()) return {};
  return absl::StrSplit(text, '\0');
}

std::string DistributionOf(pid_t pid) {
  static const RE2 kId(R"((?m)^ID=["']?([a-z0-9._-]{1,32}))");
  std::string text;
  std::string id;
  ReadUpTo(OpenRegularFile(PathTo(pid, "root/usr/lib/os-release")).get(), 4096, text);
  RE2::PartialMatch(text, kId, &id);
  return id;
}

std::string ExecutablePathOf(pid_t pid) {
  std::error_code ignored;
  const std::string path = std::filesystem::read_symlink(PathTo(pid, "exe"), ignored);
  return std::string(absl::StripSuffix(path, " (deleted)"));
}

std::string ImageIdentityOf(pid_t pid) {
  const uint64_t ticks = StartTicksOf(pid);
  return ticks == 0 ? "" : fmt::format("{} {}", ticks, ExecutablePathOf(pid));
}

time_t StartTimeOf(pid_t pid) {
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  return time(nullptr) - uptime.tv_sec - 1 +
         static_cast<time_t>(StartTicksOf(pid)) / sysconf(_SC_CLK_TCK);
}

ino_t NamespaceOf(pid_t pid, const char* kind) {
  struct stat status {};
  return stat((PathTo(pid, "ns/") + kind).c_str(), &status) == 0 ? status.st_ino : 0;
}

uid_t UidAsSeenBy(pid_t pid, uid_t uid) {
  if (NamespaceOf(pid, "user") == NamespaceOf(getpid(), "user")) return uid;
  std::istringstream ranges(ReadFile(PathTo(pid, "uid_map")));
  for (uid_t inside = 0, outside = 0, count = 0; ranges >> inside >> outside >> count;) {
    if (uid - outside < count) return inside + (uid - outside);
  }
  return std::strtoul(ReadFile("/proc/sys/kernel/overflowuid").c_str(), nullptr, 10);
}

bool BelongsTo(pid_t pid, std::optional<uid_t> user) {
  if (!user) return true;
  const StatusFile status(pid);
  const std::vector<std::string> ids = status.Words("Uid");
  // Root owns this file once the process may not be dumped.
  struct stat memory {};
  return !ids.empty() && std::ranges::count(ids, std::to_string(*user)) == std::ssize(ids) &&
         stat(fmt::format("/proc/{}/mem", LiveThreadOf(pid)).c_str(), &memory) == 0 &&
         memory.st_uid == *user &&
         (status.Number("CapPrm", 16) == 0 ||
          NamespaceOf(pid, "user") != NamespaceOf(getpid(), "user"));
}

}  // namespace dowse::process
