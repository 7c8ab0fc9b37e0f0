// How far the process has run ahead of the collector, and what follows from that.
//
// A thread whose ring is full moves on to a spare one, so nothing is lost. To bound that memory the
// sampling interval doubles with every further step of backlog, until hardly anything is written
// but frees. Each sample carries its own interval, so totals stay unbiased.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "wire/session.h"

namespace dowse::agent {

// Records that later ones depend on get more room, whatever --when-full says.
enum class Worth : uint8_t { kOrdinary, kEssential };

class Backlog {
 public:
  // The collector empties every ring in each beat, so the count starts again then. Threads update
  // it without a lock; a lost update only delays the widening.
  void Add(uint32_t beat, uint64_t bytes) {
    if (beat_.exchange(beat, kRelaxed) != beat) bytes_.store(0, kRelaxed);
    bytes_.fetch_add(bytes, kRelaxed);
  }

  // `heartbeat` is on a busy cache line, so it is read only if there may be a backlog.
  uint64_t Bytes(const std::atomic<uint32_t>& heartbeat) {
    const uint64_t bytes = bytes_.load(kRelaxed);
    if (bytes == 0 || heartbeat.load(kRelaxed) == beat_.load(kRelaxed)) return bytes;
    bytes_.store(0, kRelaxed);
    return 0;
  }

  static uint64_t LeastInterval(uint64_t bytes, uint64_t ring_bytes) {
    if (bytes <= Tolerated(ring_bytes)) return 0;
    const uint64_t steps = (bytes - Tolerated(ring_bytes)) / Step(ring_bytes);
    return std::min(uint64_t{1024} << std::min<uint64_t>(steps, 32), wire::kMaxIntervalBytes);
  }

  static bool AllowsSpareRing(uint64_t bytes, uint64_t ring_bytes, Worth worth) {
    constexpr uint64_t kStepsOfRoom = 96;     // The widest interval comes after 22.
    constexpr uint64_t kForFrees = 64 << 20;  // Of as many blocks as the sampled set can hold.
    return bytes < Tolerated(ring_bytes) + kStepsOfRoom * Step(ring_bytes) +
                       (worth == Worth::kEssential ? kForFrees : 0);
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;

  static uint64_t Step(uint64_t ring_bytes) { return std::min<uint64_t>(ring_bytes, 1 << 20) / 4; }

  // A starting program sends many stack copies, and should stay exact all the same.
  static uint64_t Tolerated(uint64_t ring_bytes) {
    return std::max(32 * Step(ring_bytes), ring_bytes / 2);
  }

  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint32_t> beat_ = 0;
};

}  // namespace dowse::agent
