// Holds all threads of a process still, under ptrace. If dowse dies meanwhile, they just go on.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "base/status.h"
#include "unwind/machine.h"

namespace dowse::inspect {

struct FrozenThread {
  pid_t tid = 0;
  unwind::Registers registers;
  uint64_t thread_pointer = 0;
  bool is_at_call = false;        // Nothing below its stack pointer is in use.
  std::vector<uint64_t> vectors;  // Empty if it is waiting, since calls do not preserve them.
};

// Runs `work` on another thread, and waits for it.
Status WhileFrozen(pid_t pid, const std::function<Status(std::span<FrozenThread>)>& work);

// Whoever waits for any child must hold this, or it would take the threads' stops for its own.
std::mutex& WaitingMutex();

}  // namespace dowse::inspect
