// Where a process's RSS went.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/summaries/breakdown.h"

namespace dowse::analysis {

struct ResidentPart {
  const char* key;
  const char* title;
  double bytes;
};

struct ResidentSplit {
  uint64_t time_ns = 0;
  bool is_last = false;     // If not, it is the last survey before an abrupt end.
  bool is_derived = false;  // See KeySurvey.
  double unexplained = 0;
  double total = 0;
  double live_heap = 0;
  double heap_error = 0;  // It moves bytes between the live heap and the slack.
  double dowse = 0;
  std::vector<ResidentPart> parts;  // Always the same ones. They add up to the total.
  std::vector<SiteRow> mappings;

  // The heap explains less than half of a notable size.
  bool HasLittleHeap() const;
  double HeapShare() const { return total > dowse ? live_heap / (total - dowse) : 0; }
};

struct ResidentSummary {
  capture::ProcessId process{};
  double highest = 0;  // This may lie between the surveys.
  ResidentSplit peak;
  std::optional<ResidentSplit> later;  // A lasting state after the peak, with little live heap.
  ResidentSplit end;
};

// For each selected process that was surveyed in the selected time; the largest first.
std::vector<ResidentSummary> SummariseResident(const Scope& scope, const Sites& sites);

}  // namespace dowse::analysis
