// Address space costs nothing until it is touched, so mappings are judged by their resident bytes.
#pragma once

#include <set>

#include "analysis/verdicts/site_histories.h"

namespace dowse::analysis {

// Turns histories of mapped bytes into those of resident bytes, in each process that was surveyed.
// Returns those processes. `sites` is as for FollowSites.
std::set<capture::ProcessId> CountOnlyResident(const Scope& scope,
                                               const Table<capture::CellId, uint32_t>& sites,
                                               Histories& histories);

}  // namespace dowse::analysis
