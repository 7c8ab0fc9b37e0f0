#include "ptrace/sibling_threads.h"

#include <absl/strings/numbers.h>
#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "base/files.h"
#include "process/facts.h"
#include "ptrace/blocked_call.h"
#include "ptrace/tracee.h"

namespace dowse::ptrace {

Exposure ExposureOf(pid_t pid, pid_t tid) {
  const std::string children = ReadFile(fmt::format("/proc/{}/task/{}/children", pid, tid));
  // A zombie has sent its signal already.
  pid_t only = 0;
  if (!children.empty() &&
      !(absl::SimpleAtoi(children, &only) && process::StatusFile(only).state() == 'Z'))
    return Exposure::kFromChildren;
  return tid == pid ? Exposure::kFromOutside : Exposure::kNone;
}

void SiblingThreads::Cover(pid_t chosen, Exposure exposure) {
  if (exposure == Exposure::kNone) return;
  std::vector<pid_t> tids = process::ThreadsOf(pid_);
  if (tids.size() == 1) return;
  are_traced_ = true;
  // The first thread is the likeliest to be exposed, so it comes last.
  std::ranges::reverse(tids);
  for (const pid_t tid : tids) {
    if (!running_.contains(tid) && Trace(tid)) running_.insert(tid);
  }
  // Where signals are many, one thread can take the signal that has woken another. That one's wait
  // then fails without a stop, unless its system calls are followed.
  if (exposure == Exposure::kFromChildren && !std::exchange(follows_calls_, true)) {
    HoldAll();
    ResumeAll();
  }
  HoldWaiting(chosen);
}

void SiblingThreads::Hold(
    const std::function<bool(pid_t, const process::SyscallState&)>& is_chosen) {
  using namespace std::chrono_literals;
  // The first to stop wait for the rest.
  const Deadline deadline = Now() + 50ms;
  for (const pid_t tid : std::set(running_)) {
    if (Now() > deadline) return;
    const process::SyscallState wait = process::SyscallStateOf(pid_, tid);
    if (!is_chosen(tid, wait) || WouldBeCutShort(wait)) continue;
    // A wait that has been interrupted must be restarted, however long the thread needs for a CPU.
    const bool is_uninterruptible = process::StatusFile(tid).state() == 'D';
    Tracee(tid, this).Seize(Now() + (is_uninterruptible ? 5ms : 1s)).IgnoreError();
  }
}

void SiblingThreads::HoldWaiting(pid_t except) {
  Hold([except](pid_t tid, const process::SyscallState& wait) {
    return tid != except && wait.system_call >= 0 && !RestartsByItself(wait);
  });
}

void SiblingThreads::HoldAll() {
  HoldWaiting(0);
  Hold([](pid_t /*tid*/, const process::SyscallState& /*wait*/) { return true; });
}

void SiblingThreads::ResumeAll() {
  for (const auto& [tid, is_in_stopped_process] : std::exchange(held_, {})) {
    GoOn(tid, is_in_stopped_process, follows_calls_);
    running_.insert(tid);
  }
}

void SiblingThreads::Serve() {
  // This only peeks, since the stop may be the chosen thread's.
  for (siginfo_t stop{}; !running_.empty(); stop = {}) {
    waitid(P_ALL, 0, &stop, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL);
    if (!running_.contains(stop.si_pid)) return;
    // A thread's end is not over, for an exec that waits for it, until its tracer has taken it.
    if (!PassStopOn(stop.si_pid, follows_calls_)) running_.erase(stop.si_pid);
  }
}

}  // namespace dowse::ptrace
