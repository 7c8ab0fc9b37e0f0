// Which figure is wanted, and of which part of a capture.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "capture/reader.h"

namespace dowse::analysis {

enum class Metric : uint8_t {
  kPeak,
  kLive,
  kAllocated,
  kAllocations,
  kTemporary,
  kCpu,
  kWall,
  kLiveBlocks
};

// The metrics that users can ask for.
inline constexpr std::array<std::string_view, 7> kMetricNames = {
    "peak", "live", "allocated", "allocations", "temporary", "cpu", "wall"};

constexpr std::string_view NameOf(Metric metric) {
  return kMetricNames.at(static_cast<size_t>(metric));
}
constexpr bool CountsBytes(Metric metric) { return metric <= Metric::kAllocated; }

constexpr bool IsTime(Metric metric) { return metric == Metric::kCpu || metric == Metric::kWall; }
constexpr const char* UnitOf(Metric metric) {
  if (IsTime(metric)) return "nanoseconds";
  return CountsBytes(metric) ? "bytes" : "count";
}

inline Metric DefaultMetric(const capture::Model& model) {
  return model.start.ignores_heap() ? Metric::kCpu : Metric::kPeak;
}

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

  bool SplitsProcesses() const { return !threads.empty() || !focus.empty() || !labels.empty(); }
  bool IsWhole() const {
    return !from_ns && !to_ns && pids.empty() && !SplitsProcesses() && heap == "malloc";
  }
  capture::Detail DetailNeeded() const {
    return IsWhole() ? capture::Detail::kTotals : capture::Detail::kEveryTick;
  }
};

}  // namespace dowse::analysis
