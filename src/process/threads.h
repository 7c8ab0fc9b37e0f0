// Another process's threads, as /proc shows them. Nothing here disturbs them.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace dowse::process {

std::vector<pid_t> ThreadsOf(pid_t pid);

// /proc tells little about a process whose first thread has ended, but all through another.
pid_t LiveThreadOf(pid_t pid);

// True from the start of the thread's exit, which may be long before it is a zombie.
bool HasBegunToExit(pid_t pid, pid_t tid);

// The thread's id in its own pid namespace.
pid_t OwnIdOf(pid_t tid);

std::string NameOf(pid_t pid, pid_t tid);

// Up to date whenever the thread is asleep.
struct Schedule {
  uint64_t running_ns = 0;
  uint64_t queued_ns = 0;
  uint64_t turns = 0;

  bool operator==(const Schedule&) const = default;
};
std::optional<Schedule> ScheduleOf(pid_t pid, pid_t tid);

struct SyscallState {
  enum class State : uint8_t { kUnknown, kRunnable, kBlocked };

  State state = State::kUnknown;
  uint64_t sp = 0;  // Zero if it has exited.
  uint64_t pc = 0;
  long system_call = -1;
  std::array<uint64_t, 4> arguments{};
};
SyscallState SyscallStateOf(pid_t pid, pid_t tid);

// Of the whole process.
std::optional<uint64_t> CpuNanosecondsOf(pid_t pid);

}  // namespace dowse::process
