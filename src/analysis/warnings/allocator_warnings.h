// Warnings about built-in allocators and pools.
#pragma once

#include <string>
#include <vector>

#include "analysis/selection/scope.h"
#include "analysis/warnings/warning.h"

namespace dowse::analysis {

// As "jemalloc is built into redis-server, and cannot be hooked: ...".
std::string ExplanationOf(const capture::proto::PatchedAllocator& allocator);

// Why the process's obstacle is what it is, with all that is known.
std::string ObstacleOf(const capture::proto::Process& facts);

void WarnOfAllocators(const Scope& scope, std::vector<Warning>& warnings);

}  // namespace dowse::analysis
