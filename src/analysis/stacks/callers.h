// The call that says more than a site alone, as its `via` line shows.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "analysis/stacks/sites.h"

namespace dowse::analysis {

struct Caller : Place {
  double share = 1;  // Of the site's figure.
};

// Weighs the callers of one site.
class CallerTally {
 public:
  void Add(capture::StackId stack, double weight) {
    if (weight > 0) parts_.emplace_back(weight, stack);
  }

  // The function with the largest share, at its heaviest line. See Sites::ViaOf.
  std::optional<Caller> Heaviest(const capture::Model& model, const Sites& sites);

 private:
  std::vector<std::pair<double, capture::StackId>> parts_;
};

}  // namespace dowse::analysis
