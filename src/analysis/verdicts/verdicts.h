// Says of each site whether its memory is lost, growing or stable, or that it cannot be told.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/selection/scope.h"
#include "analysis/stacks/callers.h"
#include "analysis/stacks/suppressions.h"
#include "analysis/verdicts/doubts.h"
#include "analysis/warnings/warning.h"

namespace dowse::analysis {

enum class Verdict : uint8_t { kLost, kGrowing, kUnsure, kStable };
inline constexpr std::array kVerdictNames = {"lost", "growing", "unsure", "stable"};

struct Finding {
  Place place;
  std::optional<Caller> caller;
  Call call;           // In the stack that lost most, or else grew most, or else holds most.
  std::string holder;  // Of that stack's blocks, if it was looked for.
  Verdict verdict = Verdict::kStable;
  bool is_mapping = false;
  bool is_address_space = false;  // Its figures are not of resident bytes.
  bool is_past = false;           // Its figures are of processes of a fleet that have gone.

  // At the end, or before an orderly shutdown. For several processes, the most that they held at
  // once.
  ValueWithError held;
  capture::Estimate
      replaced;  // Of those bytes: they took the place of memory from before an attach.

  ValueWithError lost;
  double indirectly_lost = 0;  // Of those bytes: only other lost blocks point to them.
  double lost_blocks = 0;
  size_t losing_processes = 0;
  bool free_may_have_escaped = false;
  double unreached_blocks = 0;  // Not counted as lost, since frees are known to escape.

  double bytes_per_second = 0;
  std::optional<Growth> growth;  // In the process where it is fastest.
  std::optional<Growth> near_miss;
  std::optional<Doubt> doubt;
  std::array<double, 12> shape{};  // Live bytes, at even steps.

  // What it lost, or else holds. A site that grows after an attach is not charged for what it
  // replaced.
  ValueWithError bytes() const;

  // Whether there is anything against it. Most sites that are unsure merely had no sample.
  bool IsSuspect() const {
    return verdict < Verdict::kUnsure ||
           (doubt && (doubt->kind != Doubt::Kind::kFewSamples || doubt->rise > held.value() / 4));
  }
};

struct Verdicts {
  std::vector<Finding> findings;       // The worst first.
  std::optional<ValueWithError> lost;  // Nothing without a scan.
  double lost_blocks = 0;
  double suppressed_bytes = 0;
  std::vector<std::string> blind_spots;  // Why more may be lost than was found.
  std::vector<Warning> warnings;         // These include them.
};

// It needs Detail::kEveryTick. Mappings are listed only if they grow, or are the metric.
Verdicts Judge(const Scope& scope, const Sites& sites, const Suppressions& suppressions);

}  // namespace dowse::analysis
