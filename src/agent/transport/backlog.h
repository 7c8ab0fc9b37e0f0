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
enum class Priority : uint8_t { kOrdinary, kEssential };

class Backlog {
 public:
  // The collector empties every ring in each beat, so the count starts again then. Threads update
  // it without a lock; a lost update only delays the widening.
  void Add(uint32_t beat, uint64_t bytes) {
    if (beat_.exchange(beat, kRelaxed) != beat) Clear();
    bytes_.fetch_add(bytes, kRelaxed);
  }

  // `heartbeat` is on a busy cache line, so it is read only if there may be a backlog.
  uint64_t Bytes(const std::atomic<uint32_t>& heartbeat) {
    if (bytes_.load(kRelaxed) != 0 && heartbeat.load(kRelaxed) != beat_.load(kRelaxed)) Clear();
    return bytes_.load(kRelaxed);
  }

  // Error bars come from samples. So however fast frees or events pile up, each interval gets some
  // samples before the next, and never hides much more than they show.
  void CountSample(uint64_t ring_bytes) {
    constexpr uint32_t kLeastSamples = 16;
    const uint32_t steps = steps_.load(kRelaxed);
    if (bytes_.load(kRelaxed) <= Level(steps, ring_bytes) ||
        samples_.fetch_add(1, kRelaxed) + 1 < kLeastSamples)
      return;
    samples_.store(0, kRelaxed);
    steps_.store(std::min(steps + 1, kMostSteps), kRelaxed);
  }

  uint64_t LeastInterval(const std::atomic<uint32_t>& heartbeat) {
    const uint32_t steps = Bytes(heartbeat) != 0 ? steps_.load(kRelaxed) : 0;
    return steps != 0 ? wire::kMaxIntervalBytes >> (kMostSteps - steps) : 0;
  }

  // The room is given up in this order, so that heap samples and frees outlast the rest.
  static bool AllowsLongCopy(uint64_t bytes, uint64_t ring_bytes) {
    return bytes < Level(32, ring_bytes);
  }
  static bool AllowsUnsampled(uint64_t bytes, uint64_t ring_bytes) {
    return bytes < Level(80, ring_bytes);
  }
  static bool AllowsCopy(uint64_t bytes, uint64_t ring_bytes) {
    return bytes < Level(96, ring_bytes);
  }
  static bool AllowsSpareRing(uint64_t bytes, uint64_t ring_bytes, Priority priority) {
    constexpr uint64_t kForFrees = 64 << 20;  // Of as many blocks as the sampled set can hold.
    return bytes < Level(128, ring_bytes) + (priority == Priority::kEssential ? kForFrees : 0);
  }

  bool may_be_behind() const { return bytes_.load(kRelaxed) != 0; }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr uint32_t kMostSteps = 23;  // The first gives 1 KiB.

  void Clear() {
    bytes_.store(0, kRelaxed);
    steps_.store(0, kRelaxed);
  }

  static uint64_t Step(uint64_t ring_bytes) { return std::min<uint64_t>(ring_bytes, 1 << 20) / 4; }

  // A starting program sends many stack copies, and should stay exact all the same.
  static uint64_t Tolerated(uint64_t ring_bytes) {
    return std::max(32 * Step(ring_bytes), ring_bytes / 2);
  }

  static uint64_t Level(uint64_t steps, uint64_t ring_bytes) {
    return Tolerated(ring_bytes) + steps * Step(ring_bytes);
  }

  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint32_t> beat_ = 0;
  std::atomic<uint32_t> steps_ = 0;
  std::atomic<uint32_t> samples_ = 0;  // Since the last step.
};

}  // namespace dowse::agent
