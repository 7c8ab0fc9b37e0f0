// Finds the line of one function that changed most between two profiles.
#pragma once

#include <vector>

#include "analysis/summaries/breakdown.h"

namespace dowse::analysis {

// The lines that changed in the direction of `change` are the candidates. At least one side must
// have a row. If the lines may have moved, those with like figures are paired, in their order.
SiteRow MostChangedLine(std::vector<SiteRow> before, std::vector<SiteRow> after, double change,
                        bool may_have_moved);

}  // namespace dowse::analysis
