// What the hooks call once an allocation or a free might have to be recorded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "agent/state.h"
#include "agent/system.h"
#include "wire/session.h"

namespace dowse::agent {

// Sets the calling thread's countdown from the interval now in force.
void DrawNextSample();

// Call if the thread has left CallShielded by any way but a return.
void LowerShield();

// Call when the countdown has run out. Gives the interval at which this allocation is sampled, or
// nothing if it turns out not to be.
std::optional<wire::Interval> TakeSampleSlowly(size_t bytes, const void* caller);

inline std::optional<wire::Interval> TakeSample(size_t bytes, const void* caller) {
  const bool stays_exact = lineage.config.is_always_exact != 0 &&
                           this_thread.sampler.interval() == wire::Interval::kExact &&
                           session.stalled_beat.load(std::memory_order_relaxed) == 0;
  if (stays_exact && this_thread.shield_sp == 0 &&
      this_thread.session_key == session.key.load(std::memory_order_relaxed) &&
      session.shared->header.least_interval.load(std::memory_order_relaxed) == 0) {
    return wire::Interval::kExact;
  }
  return TakeSampleSlowly(bytes, caller);
}

// `hook_frame` is the hook's __builtin_frame_address(0), and must last until this returns.
void RecordAllocation(const void* block, size_t bytes, wire::Interval interval,
                      const void* hook_frame);

// What a fresh block's last owner left in it would hide leaks from the scan.
void ClearStalePointers(void* block, size_t bytes);

// Call before the real free. Returns whether the block may have been sampled.
bool RecordFree(const void* block, wire::RecordKind kind = wire::RecordKind::kFree);
void RecordFailedRealloc(const void* block);

}  // namespace dowse::agent
