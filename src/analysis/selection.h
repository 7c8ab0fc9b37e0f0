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

enum class Metric : uint8_t { kPeak, kLive, kAllocated, kAllocations, kTemporary, kLiveBlocks };

// The metrics that users can ask for.
inline constexpr std::array<std::string_view, 5> kMetricNames = {"peak", "live", "allocated",
                                                                 "allocations", "temporary"};

constexpr std::string_view NameOf(Metric metric) {
  return kMetricNames.at(static_cast<size_t>(metric));
}
constexpr bool CountsBytes(Metric metric) { return metric <= Metric::kAllocated; }

struct Selection {
  Metric metric = Metric::kPeak;
  std::optional<uint64_t> from_ns;
  std::optional<uint64_t> to_ns;  // Also the moment of `live`.
  std::vector<int32_t> pids;
  std::vector<std::string> threads;  // Names or tids.
  std::string focus;
  std::vector<std::string> skips;

  bool IsWhole() const {
    return !from_ns && !to_ns && pids.empty() && threads.empty() && focus.empty();
  }
  capture::Detail DetailNeeded() const {
    return IsWhole() ? capture::Detail::kTotals : capture::Detail::kEveryTick;
  }
};

}  // namespace dowse::analysis
