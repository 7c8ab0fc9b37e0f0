// The parts of a bundle that have times: ticks, samples and RSS.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "viewer/bundle.h"

namespace dowse::viewer {

// The page's cell for each of the capture's, counted from one. Zero is left out.
struct CellNumbers {
  Table<capture::CellId, uint32_t> of;
  size_t count = 0;
};

// Returns notes on what was given up.
std::vector<std::string> WriteHistory(const analysis::Scope& scope, const CellNumbers& cells,
                                      const Limits& limits, Columns& columns);

}  // namespace dowse::viewer
