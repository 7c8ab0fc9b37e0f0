// Warnings about how far one measurement can be trusted.
#pragma once

#include <vector>

#include "analysis/measurement/measure.h"
#include "analysis/warnings/stack_gaps.h"
#include "analysis/warnings/warning.h"

namespace dowse::analysis {

void WarnOfMeasurement(const Scope& scope, const Measurement& measurement, const Gaps& gaps,
                       std::vector<Warning>& warnings);

}  // namespace dowse::analysis
