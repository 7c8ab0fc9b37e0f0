// What each site's history comes to: first in each process, and then over all of them.
#pragma once

#include <span>
#include <vector>

#include "analysis/verdicts/verdicts.h"

namespace dowse::analysis {

// Fills in what each finding holds, and whether it grows. They are indexed by site.
void FindTrends(const Scope& scope, const Histories& histories, std::span<Finding> findings);

}  // namespace dowse::analysis
