// Holds all threads of a process still, under ptrace. If dowse dies or is stopped meanwhile, they
// go on.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "base/status.h"
#include "process/threads.h"
#include "ptrace/tracee.h"
#include "unwind/machine.h"

namespace dowse::inspect {

struct FrozenThread {
  pid_t tid = 0;
  unwind::Registers registers;
  uint64_t thread_pointer = 0;
  bool is_at_call = false;        // Nothing below its stack pointer is in use.
  std::vector<uint64_t> vectors;  // Empty if it is waiting, since calls do not preserve them.

  // Set if it was left blocked instead of being stopped. Of its registers, only the stack pointer
  // is then known.
  std::optional<process::Schedule> spared;

  bool HasRun(pid_t pid) const { return spared && spared != process::ScheduleOf(pid, tid); }
};

// What to do with a thread whose system call a stop would cut short, as in a blocked write.
enum class Transfers : uint8_t { kSpare, kInterrupt };

// If the threads had to be let go before `work` was done, it is run again.
Status WhileFrozen(pid_t pid, Transfers transfers,
                   const std::function<Status(std::span<FrozenThread>)>& work);

// The rest is for a helper that has work of its own to do while the threads are stopped.

// They go on when `tracees` are destroyed. Returns false as soon as `visit` does.
Result<bool> StopThreads(pid_t pid, Transfers transfers, std::list<ptrace::Tracee>& tracees,
                         const std::function<bool(const FrozenThread&)>& visit);

// As a message's bytes.
std::string Encode(const FrozenThread& thread);
FrozenThread DecodeThread(std::string_view bytes);

}  // namespace dowse::inspect
