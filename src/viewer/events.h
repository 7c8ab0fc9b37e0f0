// The part of a bundle that has the program's own events.
#pragma once

#include <cstddef>
#include <string>

#include "analysis/selection/scope.h"
#include "viewer/columns.h"

namespace dowse::viewer {

// Past `most`, runs of the commonest are joined. Counts, sums and extremes stay whole. Returns a
// note if that was needed.
std::string WriteEvents(const analysis::Scope& scope, size_t most, Columns& columns);

}  // namespace dowse::viewer
