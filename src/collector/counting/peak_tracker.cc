#include "collector/counting/peak_tracker.h"

#include <algorithm>
#include <cmath>

namespace dowse::collector {

namespace {

constexpr double kShareOfNoise = 1.0 / 8;

}  // namespace

double PeakTracker::Noise() const {
  const double small_change =
      level_.chooser.value - level_.certain - (best_.chooser.value - best_.certain);
  const capture::Estimate come{small_change + gone_.value,
                               level_.chooser.variance - best_.chooser.variance + gone_.variance};
  // Blocks that have only come, or only gone, are a real change, however few were sampled.
  const auto [least, most] = std::minmax(come.value, gone_.value);
  return least > 0 ? std::sqrt(std::max(come.variance + gone_.variance, 0.0) * least / most) : 0;
}

bool PeakTracker::WasSpike() const {
  const double noise = Noise();
  return noise > 0 && 2 * gone_.value > best_.chooser.value - best_.certain &&
         best_.certain - level_.certain > kShareOfNoise * noise;
}

bool PeakTracker::Outweighs(double score) const {
  constexpr double kDeviations = 3.5;
  const double large_change = level_.certain - best_.certain;
  const double small_change = level_.chooser.value - best_.chooser.value - large_change;
  const double noise = Noise();
  if (std::abs(large_change) <= kShareOfNoise * noise / 2) return score > best_score_;
  const double doubtful = std::clamp(small_change, -kDeviations * noise, kDeviations * noise);
  const bool is_higher = large_change + small_change - (1 - kShareOfNoise) * doubtful > 0;
  // Either way, the moment with more in large blocks has the benefit of the doubt.
  return large_change > 0 ? is_higher || score > best_score_ : is_higher && score > best_score_;
}

void PeakTracker::ConsiderClosely(uint64_t now_ns) {
  const auto [bytes, variance] = level_.chooser;
  if (bytes > highest_chooser_) {
    highest_chooser_ = bytes;
    rival_bytes_ = level_.valuer;
    has_news_ = true;
  }
  // The second term ranks moments that have too few samples for the first to be positive.
  const double score = variance > 0 ? std::max(bytes - 3 * std::sqrt(variance), bytes / 16) : bytes;
  if (!Outweighs(score)) return;
  best_ = level_;
  gone_ = {};
  best_score_ = score;
  time_ns_ = now_ns;
  ++generation_;
  has_news_ = true;
}

}  // namespace dowse::collector
