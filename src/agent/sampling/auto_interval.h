// `--interval auto`: holds a process to a steady rate of samples.
//
// Samples are paid for from a bucket of credit, which starts full and refills at that rate. While
// credit lasts the interval never widens, so a small program, or a burst after a quiet spell, is
// recorded exactly. Threads update this without a lock; a lost update only delays a correction.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "wire/session.h"

namespace dowse::agent {

class AutoInterval {
 public:
  static constexpr uint64_t kBurstSamples = 24576;
  static constexpr uint64_t kSamplesPerSecond = 10000;
  static constexpr uint64_t kWidest = 8 << 20;

  wire::Interval interval() const { return wire::IntervalOf(bytes_.load(kRelaxed)); }

  // A thread's samples. The first are counted singly, since it may not live long, and the rest in
  // batches, since all threads write the total.
  class Tally {
   public:
    uint32_t CountSample() {
      if (++samples_ <= kWindowSamples) return 1;
      if (samples_ < kWindowSamples + kBatchSamples) return 0;
      samples_ = kWindowSamples;
      return kBatchSamples;
    }

   private:
    uint8_t samples_ = 0;
  };

  // Returns whether an update is due.
  bool CountSample(Tally& tally) {
    const uint32_t count = tally.CountSample();
    return count != 0 && samples_.fetch_add(count, kRelaxed) + count >= kWindowSamples;
  }

  // Times are in microseconds from the start of the process.
  bool IsOverdue(uint64_t now) const {
    return now >= window_start_.load(kRelaxed) + kWindowMicroseconds;
  }

  void Update(uint64_t now, uint64_t live_samples) {
    uint64_t start = window_start_.load(kRelaxed);
    if (now <= start || !window_start_.compare_exchange_strong(start, now, kRelaxed)) return;

    const uint64_t bytes = bytes_.load(kRelaxed);
    // At wide intervals a lost sample hides much, so more of them are allowed.
    const uint64_t earned =
        std::min(now - start, kLongestWindow) * (kSamplesPerSecond + bytes / 64);
    const uint64_t cost = std::max<uint64_t>(samples_.exchange(0, kRelaxed), 1) * kUnitsPerSample;
    const uint64_t owed = spent_.load(kRelaxed) + cost;
    const uint64_t spent = std::min(owed - std::min(owed, earned), kBucket);
    spent_.store(spent, kRelaxed);

    uint64_t next = bytes;
    if (cost < earned || spent == kBucket) {
      const uint64_t base = cost < earned ? bytes : std::max(bytes, kNarrowest);
      next = base * std::min(cost * 1024 / earned, kFastestWidening * 1024) / 1024;
    }
    next = std::min(std::max(next, FloorFor(live_samples)), kWidest);
    bytes_.store(next < kNarrowest ? 0 : next, kRelaxed);
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr uint64_t kUnitsPerSample = 1'000'000;
  static constexpr uint64_t kBucket = kBurstSamples * kUnitsPerSample;
  static constexpr uint64_t kWindowSamples = 64;
  static constexpr uint32_t kBatchSamples = 16;
  static constexpr uint64_t kWindowMicroseconds = 50'000;
  static constexpr uint64_t kLongestWindow = 60'000'000;
  static constexpr uint64_t kFastestWidening = 8;
  static constexpr uint64_t kNarrowest = 64;

  // Live samples cost memory and clog the free filter, however slowly they were taken.
  static uint64_t FloorFor(uint64_t live_samples) {
    constexpr uint64_t kFree = 32768;
    if (live_samples < kFree) return 0;
    return uint64_t{1024} << std::min<uint64_t>((live_samples - kFree) / 8192, 20);
  }

  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> window_start_ = 0;
  std::atomic<uint64_t> spent_ = 0;
  alignas(64) std::atomic<uint64_t> samples_ = 0;
};

}  // namespace dowse::agent
