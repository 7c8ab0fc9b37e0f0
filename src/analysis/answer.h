// Everything that a report or an export starts from.
#pragma once

#include <utility>
#include <vector>

#include "analysis/measure.h"
#include "analysis/scope.h"
#include "analysis/sites.h"
#include "analysis/warnings.h"

namespace dowse::analysis {

struct Answer {
  Scope scope;
  Sites sites;
  Measurement measurement;
  Gaps gaps;
  std::vector<Warning> warnings;

  const capture::Model& model() const { return scope.model(); }
};

// The answer refers to `model`.
inline Result<Answer> Ask(const capture::Model& model, const Selection& selection) {
  auto scope = Scope::Of(model, selection);
  DOWSE_TRY(scope.status());
  auto sites = Sites::Of(model, selection.skips, IsTime(selection.metric));
  DOWSE_TRY(sites.status());
  Answer answer{*std::move(scope), *std::move(sites)};
  answer.measurement = Measure(answer.scope, selection.metric);
  answer.gaps = GapsIn(model, answer.measurement, answer.sites);
  answer.warnings = WarningsFor(answer.scope, answer.measurement, answer.gaps);
  return answer;
}

}  // namespace dowse::analysis
