// dowse and the command share a process group, so that job control works. A signal to the group
// then reaches both, and one to dowse alone must be passed on; but the two look alike. The witness
// is a third member of the group, which gets only the first kind and says so when asked.
#pragma once

#include <sys/types.h>

#include <csignal>

#include "base/files.h"

namespace dowse::cli {

// The signal settings that we were started with, which the command must inherit.
class SignalState {
 public:
  // Blocks every signal, so that they can be read in turn.
  static SignalState TakeOver();
  void Restore() const;

 private:
  sigset_t mask_{};
  struct sigaction on_child_ {};
};

class SignalWitness {
 public:
  // The value of a SIGCONT that is meant for dowse alone.
  static constexpr int kWakeUp = 0x77616b65;

  // Call this with signals blocked, and before any thread starts. The witness is not our child.
  SignalWitness();

  bool GroupReceived(int signal);

  // Stops this process as `command` was stopped, and returns when either is continued.
  void StopAlongWith(pid_t command, int signal);

  void Dismiss() { socket_ = UniqueFd(); }

 private:
  UniqueFd socket_;
};

}  // namespace dowse::cli
