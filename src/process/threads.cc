#include "process/threads.h"

#include <absl/strings/str_split.h>

#include <ctime>
#include <filesystem>

#include "base/files.h"
#include "process/facts.h"

namespace dowse::process {
namespace {

std::string Read(pid_t pid, pid_t tid, const char* file) {
  return ReadFile(fmt::format("/proc/{}/task/{}/{}", pid, tid, file));
}

std::vector<std::string> WordsOf(const std::string& text) {
  return absl::StrSplit(text, absl::ByAnyChar(" \t\n"), absl::SkipEmpty());
}

}  // namespace

std::vector<pid_t> ThreadsOf(pid_t pid) {
  std::vector<pid_t> tids;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/task", pid), error), end;
       entry != end; entry.increment(error)) {
    tids.push_back(std::stoi(entry->path().filename()));
  }
  return tids;
}

pid_t LiveThreadOf(pid_t pid) {
  if (StatusFile(pid).state() != 'Z') return pid;
  const std::vector<pid_t> tids = ThreadsOf(pid);
  return tids.size() > 1 ? tids[1] : pid;
}

bool HasBegunToExit(pid_t pid, pid_t tid) {
  constexpr size_t kFlags = 6;       // Counted from the state, which follows the name.
  constexpr uint64_t kExiting = 4U;  // The kernel's PF_EXITING.
  const std::string stat = Read(pid, tid, "stat");
  const std::vector<std::string> words = WordsOf(stat.substr(stat.rfind(')') + 1));
  return words.size() <= kFlags || (std::stoull(words[kFlags]) & kExiting) != 0;
}

pid_t OwnIdOf(pid_t tid) {
  const std::vector<std::string> ids = StatusFile(tid).Words("NSpid");
  return ids.empty() ? tid : std::stoi(ids.back());
}

std::string NameOf(pid_t pid, pid_t tid) {
  std::string name = Read(pid, tid, "comm");
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

std::optional<Schedule> ScheduleOf(pid_t pid, pid_t tid) {
  const std::vector<std::string> words = WordsOf(Read(pid, tid, "schedstat"));
  if (words.size() != 3) return std::nullopt;
  return Schedule{std::stoull(words[0]), std::stoull(words[1]), std::stoull(words[2])};
}

SyscallState SyscallStateOf(pid_t pid, pid_t tid) {
  const std::vector<std::string> words = WordsOf(Read(pid, tid, "syscall"));
  if (words.size() < 3)
    return {words.empty() ? SyscallState::State::kUnknown : SyscallState::State::kRunnable};
  SyscallState where{SyscallState::State::kBlocked, std::stoull(words.end()[-2], nullptr, 16),
                     std::stoull(words.back(), nullptr, 16), std::stol(words[0])};
  for (size_t i = 0; i < where.arguments.size() && i + 3 < words.size(); ++i)
    where.arguments[i] = std::stoull(words[i + 1], nullptr, 16);
  return where;
}

std::optional<uint64_t> CpuNanosecondsOf(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
    return std::nullopt;
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

}  // namespace dowse::process
