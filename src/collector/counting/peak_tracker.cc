#include "collector/counting/peak_tracker.h"

#include <cmath>

namespace dowse::collector {

void PeakTracker::ConsiderClosely(uint64_t now_ns) {
  const auto [bytes, variance] = level_.chooser;
  if (bytes > highest_chooser_) {
    highest_chooser_ = bytes;
    rival_bytes_ = level_.valuer;
    has_news_ = true;
  }
  // The second term ranks moments that have too few samples for the first to be positive.
  const double score = variance > 0 ? std::max(bytes - 3 * std::sqrt(variance), bytes / 16) : bytes;
  if (score <= best_score_) return;
  best_score_ = score;
  time_ns_ = now_ns;
  ++generation_;
  has_news_ = true;
}

}  // namespace dowse::collector
