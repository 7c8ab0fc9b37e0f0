// Whether a capture keeps to its budgets. One that cannot show that it does has failed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/stacks/suppressions.h"
#include "analysis/summaries/breakdown.h"
#include "analysis/warnings/warning.h"

namespace dowse::analysis {

struct Budgets {
  std::optional<uint64_t> peak;
  std::optional<uint64_t> lost;
  std::optional<uint64_t> allocations;
  std::optional<uint64_t> rss;
  const capture::Model* baseline = nullptr;
  double increase = 0;  // As a share of the baseline's figures.
  Suppressions suppressions;
};

struct BudgetResult {
  std::string name;
  Metric metric{};
  ValueWithError figure;
  double limit = 0;
  std::optional<double> baseline;
  std::vector<SiteRow> guilty;  // Against a baseline, with their increases.

  // Against a baseline both figures are estimates. This much of an excess could be chance.
  double leeway = 0;

  bool has_passed() const { return figure.value() < limit + leeway + 0.5; }
};

struct Audit {
  std::vector<BudgetResult> results;
  std::vector<std::string> objections;  // Why it cannot pass, whatever the figures are.

  std::vector<Warning> caveats;

  bool HasPassed() const;
};

Result<Audit> AuditCapture(const capture::Model& model, const Selection& selection,
                           const Budgets& budgets);

}  // namespace dowse::analysis
