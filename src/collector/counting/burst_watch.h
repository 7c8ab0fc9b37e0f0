// Notices a burst of small blocks that comes and goes, although it is no higher than the noise.
//
// In a steady heap, sampled allocations and frees come like a coin's heads and tails. A burst is a
// run of mostly allocations that is too long for chance, and is undone about as quickly.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "capture/ids.h"

namespace dowse::collector {

class BurstWatch {
 public:
  struct Burst {
    double most_bytes = 0;  // The upper end of the heap's 95% interval at its top.
    uint64_t from_ns = 0;
    uint64_t top_ns = 0;
  };

  // For each sample that is a matter of chance. `heap` is the whole estimate after it.
  void Note(bool is_free, const capture::Estimate& heap, uint64_t now_ns) {
    ++samples_;
    // The log-likelihood that five in six are allocations, against one in two.
    evidence_ += is_free ? -1.1 : 0.51;
    if (evidence_ <= 0) {
      evidence_ = 0;
      run_ = {heap.value, samples_, now_ns};
    } else if (!is_free && evidence_ > kLeastEvidence) {
      Rise(heap, now_ns);
    }
    if (samples_ > deadline_ || heap.value > undone_below_) return;
    deadline_ = 0;
    if (open_.most_bytes > highest_.most_bytes) highest_ = open_;
  }

  const Burst& highest() const { return highest_; }

 private:
  static constexpr double kLeastEvidence = 4;

  void Rise(const capture::Estimate& heap, uint64_t now_ns) {
    const double most_bytes = heap.value + 1.96 * std::sqrt(std::max(heap.variance, 0.0));
    // A longer recording has more runs by chance.
    if (evidence_ < std::log(static_cast<double>(samples_)) - 2 ||
        (samples_ <= deadline_ && most_bytes < open_.most_bytes))
      return;
    open_ = {most_bytes, run_.time_ns, now_ns};
    undone_below_ = run_.bytes + (heap.value - run_.bytes) / 2;
    deadline_ = samples_ + (samples_ - run_.sample);
  }

  struct {
    double bytes = 0;
    uint64_t sample = 0;
    uint64_t time_ns = 0;
  } run_;  // Where it began.
  uint64_t samples_ = 0;
  double evidence_ = 0;
  Burst open_;
  double undone_below_ = 0;
  uint64_t deadline_ = 0;
  Burst highest_;
};

}  // namespace dowse::collector
