// The clock that agents stamp their records with, and its conversion to nanoseconds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>

#include "wire/session.h"

namespace dowse::collector {

// What the calling thread has used. Unlike elapsed time, it is the same on a busy machine.
uint64_t ThreadCpuNanoseconds();

class Clock {
 public:
  // The cycle counter, if the kernel trusts it to agree between CPUs.
  static wire::ClockKind BestKind();

  explicit Clock(wire::ClockKind kind);

  // No later read of memory can overtake this.
  uint64_t Ticks() const;

  // Measures the counter's rate again, now over a longer time.
  void Refine();

  // Since the clock was made.
  uint64_t Nanoseconds(uint64_t ticks) const {
    const auto elapsed = static_cast<double>(static_cast<int64_t>(ticks - start_.ticks));
    return elapsed > 0 ? static_cast<int64_t>(elapsed * nanoseconds_per_tick_) : 0;
  }

  uint64_t TicksAt(int64_t nanoseconds) const {
    const double elapsed =
        std::clamp(static_cast<double>(nanoseconds) / nanoseconds_per_tick_, 0.0, 1e18);
    return start_.ticks + static_cast<uint64_t>(elapsed);
  }

  uint64_t Now() const { return Nanoseconds(Ticks()); }
  int64_t FromMonotonic(uint64_t nanoseconds) const {
    return static_cast<int64_t>(nanoseconds - start_.nanoseconds);
  }
  uint64_t monotonic_start() const { return start_.nanoseconds; }
  time_t unix_start() const { return unix_start_; }

  wire::ClockKind kind() const { return kind_; }
  uint32_t ticks_per_microsecond() const;
  double nanoseconds_per_tick() const { return nanoseconds_per_tick_; }

 private:
  struct Reading {
    uint64_t ticks;
    uint64_t nanoseconds;
  };
  Reading ReadBoth() const;

  wire::ClockKind kind_;
  Reading start_;
  time_t unix_start_ = time(nullptr);
  double nanoseconds_per_tick_ = 1;
};

}  // namespace dowse::collector
