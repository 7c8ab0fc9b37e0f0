// A measurement as a tree of functions, which ends or begins at the sites.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/profile/profile.h"

namespace dowse::analysis {

enum class Direction : uint8_t { kTopDown, kBottomUp };

struct TreeRow {
  uint32_t depth = 0;
  Place place;  // With the line in its heaviest stack.
  ValueWithError figure;
  bool is_only_child = false;  // Of those shown.
};

// Each row is followed by its children, the largest first. Those under `least_share` of the total
// are left out.
std::vector<TreeRow> CallTreeOf(const Profile& profile, Direction direction, double least_share);

}  // namespace dowse::analysis
