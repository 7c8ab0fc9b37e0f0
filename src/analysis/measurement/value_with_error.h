// An estimate with what is needed for its error bar.
#pragma once

#include <algorithm>
#include <cmath>

#include "capture/ids.h"

namespace dowse::analysis {

struct ValueWithError {
  capture::Estimate estimate;

  // What one more sample would have added. Few samples understate their own variance, and none
  // would claim certainty, so two imagined samples of this weight are always counted.
  double unseen_weight = 0;

  // How much higher another moment may have been.
  double doubt = 0;

  ValueWithError& operator+=(const ValueWithError& other) {
    estimate += other.estimate;
    unseen_weight = std::max(unseen_weight, other.unseen_weight);
    return *this;
  }

  double value() const { return std::max(estimate.value, 0.0); }

  // Half the width of a 95% interval.
  double Error() const {
    return std::max(doubt, 1.96 * std::sqrt(std::max(estimate.variance, 0.0) +
                                            2 * unseen_weight * unseen_weight));
  }
};

}  // namespace dowse::analysis
