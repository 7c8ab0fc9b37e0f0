// Poisson sampling over bytes: each thread counts down a random distance to its next sample.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "wire/records.h"
#include "wire/session.h"

namespace dowse::agent {

// -ln(random / 2^64), with 32 bits after the point.
inline uint64_t NegativeLog(uint64_t random) {
  constexpr uint64_t kOne = uint64_t{1} << 32U;
  constexpr uint64_t kLogOfTwo = 2977044472;
  const int zeros = std::countl_zero(random | 1U);
  const uint64_t mantissa = (random | 1U) << zeros >> 31U;  // In [1, 2).

  // ln m = 2 (z + z^3/3 + z^5/5 + ...), where z = (m - 1) / (m + 1) is under a third.
  const uint64_t z = ((mantissa - kOne) << 32U) / (mantissa + kOne);
  const uint64_t z_squared = z * z >> 32U;
  uint64_t series = 0;
#pragma GCC unroll 8
  for (int term = 15; term > 0; term -= 2) series = kOne / term + (series * z_squared >> 32U);
  const uint64_t log_of_mantissa = series * z >> 31U;
  const uint64_t whole = (zeros + 1) * kLogOfTwo;
  return whole > log_of_mantissa ? whole - log_of_mantissa : 0;
}

class Sampler {
 public:
  // The whole cost of an allocation that is not sampled. The low bit is set so that empty blocks
  // can be sampled too; the collector weighs them to match.
  [[gnu::always_inline]] bool Skips(size_t bytes) {
    uint64_t left = 0;
    if (__builtin_sub_overflow(countdown_, bytes | 1U, &left)) [[unlikely]] {
      return false;
    }
    countdown_ = left;
    return true;
  }

  void Seed(uint64_t seed) { random_ = seed; }

  // Call when Skips says no. True if the allocation has only reached a checkpoint on the way to the
  // next sample. These give a thread that has gone quiet a chance to narrow its interval.
  bool PassesCheckpoint(size_t bytes) {
    const uint64_t distance = countdown_ + beyond_checkpoint_;
    if ((bytes | 1U) > distance) return false;
    CountDownFrom(distance - (bytes | 1U));
    return true;
  }

  // The distance has no memory, so drawing it afresh at any moment adds no bias.
  void Draw(wire::Interval interval) {
    interval_ = interval;
    CountDownFrom(DrawDistance(interval));
  }

  // A draw that leaves the countdown alone, for a heap with an interval of its own.
  bool DrawsSample(size_t bytes, wire::Interval interval) {
    return (bytes | 1U) > DrawDistance(interval);
  }

  // Until the next checkpoint.
  void Pause() { countdown_ = kCheckpointBytes; }

  // Sends every allocation down the slow path. Returns what to resume with.
  uint64_t Interrupt() { return std::exchange(countdown_, 0); }
  // Likewise, but none goes down it.
  uint64_t Mute() { return std::exchange(countdown_, UINT64_MAX); }
  void Resume(uint64_t countdown) { countdown_ = countdown; }

  // The interval from which the present distance was drawn.
  wire::Interval interval() const { return interval_; }

 private:
  // Every large block then takes the slow path.
  static constexpr uint64_t kCheckpointBytes = wire::kLargeBlockBytes;

  void CountDownFrom(uint64_t distance) {
    countdown_ = std::min(distance, kCheckpointBytes);
    beyond_checkpoint_ = distance - countdown_;
  }

  uint64_t DrawDistance(wire::Interval interval) {
    if (interval == wire::Interval::kExact) return 0;
    return (NegativeLog(NextRandom()) >> 8U) * wire::IntervalBytes(interval) >> 24U;
  }

  uint64_t NextRandom() {
    random_ += 0x9e3779b97f4a7c15;
    uint64_t mixed = (random_ ^ random_ >> 30U) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27U) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31U;
  }

  uint64_t countdown_ = 0;
  uint64_t beyond_checkpoint_ = 0;
  uint64_t random_ = 0;
  wire::Interval interval_ = wire::Interval::kExact;
};

}  // namespace dowse::agent
