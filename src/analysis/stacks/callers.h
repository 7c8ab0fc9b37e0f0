// For a site without a name or inside a system library, the caller that says more.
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
  void Add(Call site, double weight) {
    if (weight > 0) parts_.emplace_back(weight, site);
  }

  // The function with the largest share, at its heaviest line. See Sites::OwnCallerOf.
  std::optional<Caller> Heaviest(const Sites& sites);

 private:
  std::vector<std::pair<double, Call>> parts_;
};

}  // namespace dowse::analysis
