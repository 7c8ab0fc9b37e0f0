// What a process held when SIGKILL ended it, and what had been growing.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/summaries/breakdown.h"
#include "analysis/summaries/comparison.h"

namespace dowse::analysis {

struct LastMoments {
  Metric metric{};  // Live or mapped.
  ValueWithError held;
  std::vector<SiteRow> holders;
  std::vector<SiteDifference> risers;  // Beyond their error.
};

struct Kill {
  capture::ProcessId process{};
  uint64_t window_ns = 0;
  std::optional<uint64_t> resident_bytes;  // As last seen.
  std::vector<LastMoments> memories;       // The heap, and the mappings if it had any.
};

// Those by the OOM killer, and those of the command or of the process with the highest peak. It
// needs Detail::kEveryTick.
std::vector<Kill> NotableKills(const Scope& scope);

}  // namespace dowse::analysis
