// How much of a measurement cannot be placed in the code.
#pragma once

#include <string>
#include <vector>

#include "analysis/measurement/measure.h"
#include "analysis/stacks/sites.h"

namespace dowse::analysis {

// The parts of a measurement's total whose stack has no root, whose site has no name, and that have
// no stack at all.
struct Gaps {
  double cut = 0;
  double unnamed = 0;
  double unsampled = 0;

  capture::ModuleId most_unnamed{};
  std::vector<std::string> wrappers;  // Those that were passed over for a notable part.
};

Gaps GapsIn(const capture::Model& model, const Measurement& measurement, const Sites& sites);

}  // namespace dowse::analysis
