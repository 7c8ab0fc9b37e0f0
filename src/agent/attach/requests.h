// Joining and leaving a recording while the program runs, as src/wire/attach_request.h describes.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdint>

#include "agent/system.h"

namespace dowse::agent {

// For an agent that came with the program: it can now be woken, and a daemon may want it at once.
void PrepareForAttach();

// From now on dowse does not try to wake this process.
void WithdrawReadyMarker();

// An exec resets the handler of the wake-up signal, so one that came late would kill the new
// program. An ignored signal stays so; glibc's posix_spawn leaves this one ignored too.
class ExecGuard {
 public:
  explicit ExecGuard(bool is_exec = true);
  ExecGuard(const ExecGuard&) = delete;
  ExecGuard& operator=(const ExecGuard&) = delete;
  ~ExecGuard();

 private:
  bool is_armed_;
  SignalAction before_{};
};

// These keep a fork and a change of hooks apart.
void BeforeFork();
void AfterForkInParent();

void OnWakeSignal(const siginfo_t& information, ucontext_t& interrupted);

// Ends an attached recording whose collector has died. Cheap enough for every slow path.
void WatchCollector();

// Once an attached recording has ended, undoes what it did. Call only from an allocation hook.
void DetachIfStopped();

}  // namespace dowse::agent
