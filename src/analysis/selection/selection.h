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
  kMapped,
  kLiveBlocks,
  kSamples  // Imported numbers without a unit.
};

// The metrics that users can ask for.
inline constexpr std::array<std::string_view, 8> kMetricNames = {
    "peak", "live", "allocated", "allocations", "temporary", "cpu", "wall", "mapped"};

constexpr std::string_view NameOf(Metric metric) {
  return metric == Metric::kSamples ? "samples" : kMetricNames.at(static_cast<size_t>(metric));
}
constexpr bool CountsBytes(Metric metric) {
  return metric <= Metric::kAllocated || metric == Metric::kMapped;
}

// Whether it belongs to a moment, and not to a span.
constexpr bool IsLevel(Metric metric) {
  return metric == Metric::kLive || metric == Metric::kLiveBlocks || metric == Metric::kMapped;
}

constexpr bool IsTime(Metric metric) {
  return metric == Metric::kCpu || metric == Metric::kWall || metric == Metric::kSamples;
}
constexpr const char* UnitOf(Metric metric) {
  if (IsTime(metric) && metric != Metric::kSamples) return "nanoseconds";
  return CountsBytes(metric) ? "bytes" : "count";
}

// Whether the capture was made to hold the metric. A process may still have hidden it.
inline bool Holds(const capture::Model& model, Metric metric) {
  const capture::proto::Import& import = model.start.import();
  if (metric == Metric::kMapped)
    return !model.start.has_import() && !model.start.ignores_heap() &&
           !model.start.ignores_malloc();
  if (import.has_no_unit() || metric == Metric::kSamples) return import.has_no_unit();
  if (IsTime(metric)) return metric == Metric::kCpu ? model.has_cpu_time() : model.has_wall_time();
  const std::array lacks{import.lacks_peak(), import.lacks_live(), import.lacks_allocated(),
                         import.lacks_allocations(), import.lacks_temporary()};
  return !model.start.ignores_heap() &&
         !lacks.at(IndexOf(metric == Metric::kLiveBlocks ? Metric::kLive : metric));
}

inline Metric DefaultMetric(const capture::Model& model) {
  for (const Metric metric : {Metric::kSamples, Metric::kPeak, Metric::kLive, Metric::kAllocated,
                              Metric::kAllocations, Metric::kCpu, Metric::kWall}) {
    if (Holds(model, metric)) return metric;
  }
  return Metric::kCpu;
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
