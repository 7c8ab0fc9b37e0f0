// One metric over the selected stacks, with its warnings. Every report and export starts here.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "analysis/measurement/measure.h"
#include "analysis/selection/scope.h"
#include "analysis/stacks/sites.h"
#include "analysis/warnings/warnings.h"

namespace dowse::analysis {

struct Profile {
  Scope scope;
  Sites sites;
  Measurement measurement;
  Gaps gaps;
  std::vector<Warning> warnings;

  const capture::Model& model() const { return scope.model(); }

  bool WarnsOf(Warning::Subject subject) const {
    return std::ranges::count(warnings, subject, &Warning::subject) != 0;
  }
};

// The profile refers to `model`.
inline Result<Profile> ProfileOf(const capture::Model& model, const Selection& selection) {
  auto scope = Scope::Of(model, selection);
  DOWSE_TRY(scope.status());
  auto sites = Sites::Of(model, selection, IsTime(selection.metric));
  DOWSE_TRY(sites.status());
  Profile profile{*std::move(scope), *std::move(sites)};
  profile.measurement = Measure(profile.scope, selection.metric);
  profile.gaps = GapsIn(model, profile.measurement, profile.sites);
  profile.warnings = WarningsFor(profile.scope, profile.measurement, profile.gaps);
  return profile;
}

}  // namespace dowse::analysis
