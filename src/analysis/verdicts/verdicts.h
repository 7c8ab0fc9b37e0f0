// Says of each site whether its memory is lost, growing or stable.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/selection/scope.h"
#include "analysis/stacks/sites.h"
#include "analysis/stacks/suppressions.h"
#include "analysis/verdicts/growth.h"
#include "analysis/warnings/warning.h"

namespace dowse::analysis {

enum class Verdict : uint8_t { kLost, kGrowing, kStable };
inline constexpr std::array kVerdictNames = {"lost", "growing", "stable"};

struct Finding {
  Place place;
  std::optional<Place> caller;  // See Sites::OwnCallerOf.
  Call call;                    // In its heaviest stack.
  Verdict verdict = Verdict::kStable;
  bool is_mapping = false;
  bool is_past = false;  // Its figures are of processes of a fleet that have gone.

  ValueWithError held;  // At the end, or before an orderly shutdown.
  ValueWithError lost;
  double indirectly_lost = 0;  // Of those bytes: only other lost blocks point to them.
  double lost_blocks = 0;
  bool free_may_have_escaped = false;

  double bytes_per_second = 0;
  std::optional<Growth> growth;  // In the process where it is fastest.
  std::optional<Growth> near_miss;
  std::array<double, 12> shape{};  // Live bytes, at even steps.

  const ValueWithError& bytes() const { return verdict == Verdict::kLost ? lost : held; }
};

struct Verdicts {
  std::vector<Finding> findings;       // The worst first.
  std::optional<ValueWithError> lost;  // Nothing without a scan.
  double suppressed_bytes = 0;
  std::vector<std::string> blind_spots;  // Why more may be lost than was found.
  std::vector<Warning> warnings;         // These include them.
};

// It needs Detail::kEveryTick. Mappings are listed only if they grow, or are the metric.
Verdicts Judge(const Scope& scope, const Sites& sites, const Suppressions& suppressions);

}  // namespace dowse::analysis
