// Which figure is wanted, and of which part of a capture.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/selection/metric.h"
#include "capture/reader.h"

namespace dowse::analysis {

struct Selection {
  Metric metric = Metric::kPeak;
  std::optional<uint64_t> from_ns;
  std::optional<uint64_t> to_ns;  // Also the moment of `live`.
  std::vector<int32_t> pids;
  std::vector<std::string> threads;  // Names or tids.
  std::string focus;
  std::vector<std::string> skips;

  std::string heap = "malloc";
  std::vector<std::string> labels;  // Each is key=value.
  std::vector<std::string> keeps;   // Patterns for functions that are no wrappers.

  // For a comparison, whose sides must pass over the same ones. Otherwise they are looked for.
  std::optional<std::set<std::string>> wrappers;

  bool SplitsProcesses() const { return !threads.empty() || !focus.empty() || !labels.empty(); }
  bool IsWhole() const {
    return !from_ns && !to_ns && pids.empty() && !SplitsProcesses() && heap == "malloc";
  }
  capture::Detail DetailNeeded() const {
    return IsWhole() ? capture::Detail::kTotals : capture::Detail::kEveryTick;
  }
};

}  // namespace dowse::analysis
