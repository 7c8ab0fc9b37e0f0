// The time between the points by which locks are sampled; see wire/lock_records.h. It doubles while
// the process writes too many records, and halves again when they are few.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>

#include "wire/lock_records.h"

namespace dowse::agent {

class LockPeriod {
 public:
  // Each lock's points have a phase of their own.
  wire::LockMoment MomentOf(uintptr_t lock, uint64_t time) const {
    const uint64_t period = uint64_t{1} << (kLeastShift + doublings_.load(kRelaxed));
    const uint64_t phase = lock * 0xd1342543de82ef95 >> 20U;
    return {lock, time, time - ((time + phase) & (period - 1)), period};
  }

  // Call it at the end of each wait, recorded or not.
  void Adapt(uint64_t time, uint64_t ticks_per_microsecond) {
    const uint64_t window = kWindowMicroseconds * ticks_per_microsecond;
    uint64_t start = window_start_.load(kRelaxed);
    const uint64_t elapsed = time - std::min(time, start);
    const uint32_t records = records_.load(kRelaxed);
    if ((records < kWindowRecords && elapsed < 4 * window) ||
        !window_start_.compare_exchange_strong(start, time, kRelaxed))
      return;
    records_.store(0, kRelaxed);
    const uint32_t doublings = doublings_.load(kRelaxed);
    if (elapsed < window) {
      doublings_.store(std::min(doublings + 1, kMostDoublings), kRelaxed);
    } else if (records < kWindowRecords) {
      const uint32_t halvings = std::bit_width(elapsed / (4 * window));
      doublings_.store(doublings - std::min(doublings, halvings), kRelaxed);
    }
  }

  void CountRecord() { records_.fetch_add(1, kRelaxed); }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr uint32_t kLeastShift = 2;
  static constexpr uint32_t kMostDoublings = 28;

  // At most 4,000 records a second.
  static constexpr uint32_t kWindowRecords = 256;
  static constexpr uint64_t kWindowMicroseconds = 64'000;

  std::atomic<uint64_t> window_start_ = 0;
  std::atomic<uint32_t> records_ = 0;
  std::atomic<uint32_t> doublings_ = 0;
};

}  // namespace dowse::agent
