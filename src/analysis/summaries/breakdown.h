// A measurement, split into rows that add up to its total. The largest row comes first.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/measurement/measure.h"
#include "analysis/stacks/callers.h"

namespace dowse::analysis {

struct SiteRow {
  Place place;
  ValueWithError figure;
  std::optional<Caller> caller;
};

std::vector<SiteRow> BySite(const capture::Model& model, const Measurement& measurement,
                            const Sites& sites);

enum class Grouping : uint8_t { kSite, kProcess, kThread, kLibrary, kLabel, kType, kLock };
inline constexpr std::array<std::string_view, 7> kGroupingNames = {
    "site", "process", "thread", "library", "label", "type", "lock"};

struct GroupRow {
  std::string name;
  int32_t pid = 0;  // Zero where it does not apply.
  int32_t tid = 0;
  ValueWithError figure;
  double blocks = 0;             // Only for a type.
  capture::ProcessId process{};  // Only for a process.
};

// A library is charged for the sites in it. For locks, see locks.h.
std::vector<GroupRow> ByGroup(const capture::Model& model, const Measurement& measurement,
                              const Sites& sites, Grouping grouping);

}  // namespace dowse::analysis
