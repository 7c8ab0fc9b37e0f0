// What changed between two profiles, site by site.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "analysis/profile/profile.h"
#include "analysis/stacks/callers.h"
#include "analysis/summaries/matching.h"

namespace dowse::analysis {

struct Difference {
  ValueWithError before;
  ValueWithError after;

  capture::Estimate
      replaced;  // What of the change only took the place of memory from before an attach.

  double change() const { return after.value() - before.value() - replaced.value; }
  double Error() const {
    return std::hypot(before.Error(), after.Error(), ValueWithError{replaced}.Error());
  }
  bool IsWithinError() const { return Error() > 0 && std::abs(change()) <= Error(); }
};

struct SiteDifference : Difference {
  Place place;  // The line that changed most, as it is afterwards unless it has gone.
  std::optional<Caller> caller;
};

struct Comparison {
  Difference total;
  std::vector<SiteDifference> sites;  // Those that changed; the largest change first.
};

Comparison Compare(const Profile& before, const Profile& after);

}  // namespace dowse::analysis
