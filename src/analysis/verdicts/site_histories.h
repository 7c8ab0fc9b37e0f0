// Follows what each site held in each process, in one pass over a capture's ticks.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "analysis/selection/scope.h"
#include "analysis/verdicts/growth.h"

namespace dowse::analysis {

using Series = std::vector<Level>;

struct SiteHistory {
  Series held;  // Less what it has replaced, so this can be negative.

  // Of the memory from before an attach.
  Series replaced;
  double replaced_blocks = 0;
};

struct Histories {
  std::map<std::pair<uint32_t, capture::ProcessId>, SiteHistory> by_site;
  Table<capture::ProcessId, Series> by_process;

  // The mean sampling interval once the process had got going. Zero if it was exact.
  Table<capture::ProcessId, double> intervals;

  // What each stack gained after the first third of its process's life.
  Table<capture::StackId, double> gains;
};

inline constexpr uint32_t kNoSite = UINT32_MAX;

// `sites` gives a number, or kNoSite, for each cell of the scope's heap and of the replaced one. A
// series has a bounded length: each step of time keeps its lowest, highest and last level.
Histories FollowSites(const Scope& scope, const Table<capture::CellId, uint32_t>& sites);

}  // namespace dowse::analysis
