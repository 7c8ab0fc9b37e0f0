#pragma once

#include <vector>

#include "analysis/measurement/measure.h"
#include "analysis/warnings/warning.h"

namespace dowse::analysis {

// If JIT-compiled code without names matters, says how to make its runtime give them.
void WarnOfGeneratedCode(const Scope& scope, const Measurement& measurement,
                         std::vector<Warning>& warnings);

}  // namespace dowse::analysis
