// All that a reader must know before trusting a figure. Every report and export shows these.
#pragma once

#include <vector>

#include "analysis/measurement/measure.h"
#include "analysis/warnings/stack_gaps.h"
#include "analysis/warnings/warning.h"

namespace dowse::analysis {

std::vector<Warning> WarningsFor(const Scope& scope, const Measurement& measurement,
                                 const Gaps& gaps);

}  // namespace dowse::analysis
