#include "analysis/verdicts/budgets.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/summaries/comparison.h"
#include "analysis/verdicts/verdicts.h"
#include "base/text.h"
#include "base/units.h"

namespace dowse::analysis {
namespace {

std::vector<SiteRow> LostRows(const Verdicts& verdicts) {
  std::vector<SiteRow> rows;
  for (const Finding& finding : verdicts.findings) {
    if (finding.lost_blocks > 0) rows.push_back({finding.place, finding.lost, finding.caller});
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [](const SiteRow& row) { return row.figure.value(); });
  return rows;
}

// Pids differ from run to run, so the baseline's processes are chosen by their programs' names.
Result<std::vector<int32_t>> CounterpartsOf(const std::vector<int32_t>& pids,
                                            const capture::Model& model,
                                            const capture::Model& baseline) {
  const auto names_by_pid = [](const capture::Model& of) {
    std::map<int32_t, std::string_view> names;  // The last program of each.
    for (const capture::ProcessId id : of.processes.ids()) {
      const capture::proto::Process& facts = of.processes[id].facts;
      if (!facts.command().empty()) names[facts.pid()] = BaseName(facts.command(0));
    }
    return names;
  };
  std::map<std::string_view, size_t> wanted;
  for (const auto& [pid, name] : names_by_pid(model)) {
    if (std::ranges::count(pids, pid) != 0) ++wanted[name];
  }
  std::vector<int32_t> counterparts;
  const auto candidates = names_by_pid(baseline);
  for (const auto& [name, count] : wanted) {
    const size_t before = counterparts.size();
    for (const auto& candidate : candidates) {
      if (candidate.second == name) counterparts.push_back(candidate.first);
    }
    if (const size_t found = counterparts.size() - before; found != count)
      return Error(
          "--pid chooses {} named {}, but the baseline has {}. Leave --pid out, or record only "
          "that program",
          Counted(count, "process", "processes"), Printable(name), found);
  }
  return counterparts;
}

class Auditor {
 public:
  Auditor(const capture::Model& model, const Selection& selection, const Budgets& budgets)
      : model_(model), selection_(selection), budgets_(budgets) {}

  Result<Audit> Run() {
    DOWSE_TRY(CheckMetric(Metric::kPeak, budgets_.peak));
    DOWSE_TRY(CheckMetric(Metric::kAllocations, budgets_.allocations));
    DOWSE_TRY(CheckLost());
    for (BudgetResult& result : audit_.results) {
      if (result.has_passed()) result.guilty.clear();
    }
    return std::move(audit_);
  }

 private:
  void Object(const capture::Model& about, const std::string& text) {
    const std::string objection = (&about == budgets_.baseline ? "In the baseline: " : "") + text;
    if (std::ranges::count(audit_.objections, objection) == 0)
      audit_.objections.push_back(objection);
  }

  Result<Profile> ProfileFor(const capture::Model& model, Metric metric) {
    Selection selection = selection_;
    selection.metric = metric;
    if (&model == budgets_.baseline && !selection.pids.empty()) {
      auto counterparts = CounterpartsOf(selection.pids, model_, model);
      DOWSE_TRY(counterparts.status());
      selection.pids = *std::move(counterparts);
    }
    auto profile = ProfileOf(model, selection);
    DOWSE_TRY(profile.status());
    for (const Warning& warning : profile->warnings) {
      if (warning.kind == Warning::Kind::kFigures) Object(model, warning.text);
    }
    if (!profile->scope.Knows(metric) || model.start.import().has_no_unit())
      Object(model, fmt::format("The capture has no figure for {}.", NameOf(metric)));
    return profile;
  }

  double LimitOver(const ValueWithError& baseline) const {
    return std::floor(baseline.value() * (1 + budgets_.increase) + 0.5);
  }

  Status CheckMetric(Metric metric, std::optional<uint64_t> limit) {
    if (!limit && budgets_.baseline == nullptr) return {};
    const auto profile = ProfileFor(model_, metric);
    DOWSE_TRY(profile.status());
    if (!profile->scope.Knows(metric)) return {};
    const std::string name(NameOf(metric));
    const ValueWithError& total = profile->measurement.total;
    if (limit)
      audit_.results.push_back({name, metric, total, static_cast<double>(*limit), std::nullopt,
                                BySite(model_, profile->measurement, profile->sites)});
    if (budgets_.baseline == nullptr) return {};
    const auto before = ProfileFor(*budgets_.baseline, metric);
    DOWSE_TRY(before.status());
    if (!before->scope.Knows(metric)) return {};
    const ValueWithError& old = before->measurement.total;
    BudgetResult result{name, metric, total, LimitOver(old), old.value()};
    for (SiteDifference& site : Compare(*before, *profile).sites) {
      if (site.change() > 0)
        result.guilty.push_back(
            {std::move(site.place), {{site.change()}, 0, site.Error()}, std::move(site.caller)});
    }
    audit_.results.push_back(std::move(result));
    return {};
  }

  Result<Verdicts> JudgeLosses(const capture::Model& model) {
    const auto profile = ProfileFor(model, Metric::kLive);
    DOWSE_TRY(profile.status());
    Verdicts verdicts = Judge(profile->scope, profile->sites, budgets_.suppressions);
    for (const std::string& text : verdicts.blind_spots) Object(model, text);
    if (&model == &model_ && verdicts.blind_spots.empty()) audit_.caveats = verdicts.warnings;
    if (!verdicts.lost && verdicts.blind_spots.empty()) Object(model, "No process was scanned.");
    return verdicts;
  }

  Status CheckLost() {
    const bool has_baseline =
        budgets_.baseline != nullptr && budgets_.baseline->start.finds_leaks();
    if (!budgets_.lost && !has_baseline) return {};
    const auto verdicts = JudgeLosses(model_);
    if (!verdicts.ok() || !verdicts->lost) return verdicts.status();
    BudgetResult result{"lost",          Metric::kLive,
                        *verdicts->lost, static_cast<double>(budgets_.lost.value_or(0)),
                        std::nullopt,    LostRows(*verdicts)};
    if (budgets_.lost) audit_.results.push_back(result);
    if (!has_baseline) return {};
    const auto before = JudgeLosses(*budgets_.baseline);
    if (!before.ok() || !before->lost) return before.status();
    result.limit = LimitOver(*before->lost);
    result.baseline = before->lost->value();
    result.guilty = Increases(LostRows(*before), result.guilty);
    audit_.results.push_back(std::move(result));
    return {};
  }

  static std::vector<SiteRow> Increases(const std::vector<SiteRow>& before,
                                        std::vector<SiteRow> after) {
    std::map<std::string, double> allowed;
    for (const SiteRow& row : before)
      allowed[LastingNameOf(row.place.function)] += row.figure.value();
    for (SiteRow& row : after) {
      double& left = allowed[LastingNameOf(row.place.function)];
      const double covered = std::min(left, row.figure.value());
      left -= covered;
      row.figure.estimate.value -= covered;
    }
    std::erase_if(after, [](const SiteRow& row) { return row.figure.value() < 0.5; });
    return after;
  }

  const capture::Model& model_;
  const Selection& selection_;
  const Budgets& budgets_;
  Audit audit_;
};

}  // namespace

bool Audit::HasPassed() const {
  return objections.empty() && std::ranges::all_of(results, &BudgetResult::has_passed);
}

Result<Audit> AuditCapture(const capture::Model& model, const Selection& selection,
                           const Budgets& budgets) {
  return Auditor(model, selection, budgets).Run();
}

}  // namespace dowse::analysis
