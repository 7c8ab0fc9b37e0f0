// Warnings about what was missed in the selected processes.
#pragma once

#include <vector>

#include "analysis/selection/scope.h"
#include "analysis/warnings/warning.h"

namespace dowse::analysis {

void WarnOfProcesses(const Scope& scope, std::vector<Warning>& warnings);

}  // namespace dowse::analysis
