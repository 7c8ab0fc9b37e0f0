// Compares what was recorded with what each process really had in RAM.
#pragma once

#include <vector>

#include "analysis/selection/scope.h"
#include "analysis/warnings/warning.h"

namespace dowse::analysis {

// Each is the most that any survey found.
struct UnseenMemory {
  double escaped = 0;  // The allocator grew by this much, which no recorded block can account for.
  double outside = 0;  // Not from malloc: anonymous mappings, shared memory, variables and stacks.
  double own_mappings = 0;  // The part of that which `mapped` shows.
  double heap = 0;          // The recorded peak, for comparison.
};

Table<capture::ProcessId, UnseenMemory> UnseenMemoryIn(const Scope& scope);

void WarnOfUnseenMemory(const Scope& scope, std::vector<Warning>& warnings);

}  // namespace dowse::analysis
