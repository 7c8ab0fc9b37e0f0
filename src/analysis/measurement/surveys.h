// What a process's surveys and RSS readings come to.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "analysis/selection/scope.h"

namespace dowse::analysis {

double MappedIn(const capture::proto::Survey& survey);
double TotalOf(const capture::proto::Survey& survey);

// In the selected time.
struct ResidentHistory {
  std::vector<const capture::proto::Survey*> surveys;
  std::vector<const capture::proto::Resident*> readings;
  double highest = 0;  // This may lie between them.
};

// For each selected process that has either.
std::map<capture::ProcessId, ResidentHistory> ResidentHistories(const Scope& scope);

// The most that the selected processes had in RAM at once, without dowse's own.
struct JointFootprint {
  enum class Method : uint8_t {
    kOneProcess,  // Its RSS was higher than the others added anything to.
    kPss,
    kScaledPss,  // PSS was measured at a lower moment, and is scaled by the sum of RSS.
    kSumOfRss,   // Libraries count in each process, so it is a little high.
  };

  double bytes = 0;
  Method method{};
  std::optional<uint64_t> time_ns;
  double guessed = 0;  // The part that scaling has added.
};
std::optional<JointFootprint> HighestFootprint(const Scope& scope);

}  // namespace dowse::analysis
