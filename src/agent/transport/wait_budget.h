// Holds the program's waits for the collector to 8 ms at a time, and to 0.5% of the time in all.
//
// It is for the whole process, or each short-lived thread would start with a full allowance.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace dowse::agent {

// Times are in microseconds from the start of the recording.
class WaitBudget {
 public:
  static constexpr uint64_t kLongestWait = 8'000;
  static constexpr uint64_t kTimePerWait = 200;

  uint64_t Available(uint64_t now) const {
    const uint64_t owed = std::max(paid_at_.load(std::memory_order_relaxed), now) - now;
    return kLongestWait - std::min(owed / kTimePerWait, kLongestWait);
  }

  void Spend(uint64_t now, uint64_t waited) {
    uint64_t paid_at = paid_at_.load(std::memory_order_relaxed);
    while (!paid_at_.compare_exchange_weak(paid_at, std::max(paid_at, now) + waited * kTimePerWait,
                                           std::memory_order_relaxed)) {
    }
  }

 private:
  std::atomic<uint64_t> paid_at_ = 0;  // When the waits so far will have been earned.
};

}  // namespace dowse::agent
