// Keeps the tracing of one thread from interrupting the waits of the others.
//
// The kernel drops an ignored signal, such as SIGCHLD, at once, unless the thread that it is aimed
// at is traced. It then wakes another thread to take it, and that thread's epoll_wait fails. So
// dowse prefers a thread that nothing is aimed at. Failing that it traces the others too, holds
// those that are in such a wait, and restarts whatever else a signal interrupts.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <set>

#include "process/threads.h"

namespace dowse::ptrace {

// Which of the process's signals are aimed at a thread, from fewest to most.
enum class Exposure : uint8_t { kNone, kFromOutside, kFromChildren };

Exposure ExposureOf(pid_t pid, pid_t tid);

// They stay traced until this process ends, which is the only way to let go of all at one moment.
class SiblingThreads {
 public:
  explicit SiblingThreads(pid_t pid) : pid_(pid) {}

  // Call it before each look at a thread.
  void Cover(pid_t chosen, Exposure exposure);
  bool are_traced() const { return are_traced_; }

  // Call it last. Once all are stopped, no signal can be on its way to interrupt one.
  void HoldAll();

  void ResumeAll();

  // Lets those that have stopped for a signal go on. Call it often.
  void Serve();

  // For a Tracee, which takes a thread over and hands it back. True if it is traced already.
  bool Yield(pid_t tid) { return running_.erase(tid) != 0; }
  void TakeRunning(pid_t tid) { running_.insert(tid); }
  void TakeStopped(pid_t tid, bool is_in_stopped_process) { held_[tid] = is_in_stopped_process; }

 private:
  void HoldWaiting(pid_t except);
  void Hold(const std::function<bool(pid_t, const process::SyscallState&)>& is_chosen);

  pid_t pid_;
  bool are_traced_ = false;
  bool follows_calls_ = false;
  std::set<pid_t> running_;
  std::map<pid_t, bool> held_;
};

}  // namespace dowse::ptrace
