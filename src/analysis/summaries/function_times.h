// Time, summed by function. An inlined call counts as a function of its own.
#pragma once

#include <optional>
#include <vector>

#include "analysis/measurement/measure.h"
#include "analysis/stacks/callers.h"

namespace dowse::analysis {

struct FunctionRow {
  Place place;            // With the line at which it spent most itself.
  ValueWithError figure;  // In the function itself.
  ValueWithError total;   // With all that it called; recursion counts once.
  std::optional<Caller> caller;
};

// The most time of its own comes first.
std::vector<FunctionRow> ByFunction(const capture::Model& model, const Measurement& measurement,
                                    const Sites& sites);

}  // namespace dowse::analysis
