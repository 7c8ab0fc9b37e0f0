// Whether an allocation whose countdown has run out is sampled, and at which interval.
#pragma once

#include <cstddef>
#include <optional>

#include "agent/state.h"
#include "wire/session.h"

namespace dowse::agent {

// Sets the calling thread's countdown from the interval now in force.
void DrawNextSample();

// After a burst or a backlog, a thread would otherwise keep its wide interval for long.
void NarrowIfQuiet();

// In the executable, but not in an allocator that is built into it.
bool IsProgramsOwnCode(uintptr_t return_address);

// An allocator may also call the program's new-handler, and a signal handler may jump out of it.
[[gnu::always_inline]] inline bool IsAllocatorsOwnCall(const void* caller) {
  return reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()) < this_thread.recursion_guard_sp &&
         !IsProgramsOwnCode(reinterpret_cast<uintptr_t>(caller));
}

// Call if the thread has left CallWithRecursionGuard by any way but a return.
void LeaveRecursionGuard();

// Call when the countdown has run out. Gives the interval at which this allocation is sampled, or
// nothing if it turns out not to be.
std::optional<wire::Interval> TakeSampleSlowly(size_t bytes, const void* caller);

inline std::optional<wire::Interval> TakeSample(size_t bytes, const void* caller) {
  const bool stays_exact = inherited.config.is_always_exact != 0 &&
                           this_thread.sampler.interval() == wire::Interval::kExact &&
                           session.stalled_beat.load(std::memory_order_relaxed) == 0 &&
                           session.samples_from.load(std::memory_order_relaxed) == 0;
  if (stays_exact && this_thread.recursion_guard_sp == 0 &&
      this_thread.session_key == session.key.load(std::memory_order_relaxed) &&
      session.shared->header.least_interval.load(std::memory_order_relaxed) == 0) {
    return wire::Interval::kExact;
  }
  return TakeSampleSlowly(bytes, caller);
}

}  // namespace dowse::agent
