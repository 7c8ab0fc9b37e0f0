#include "analysis/verdicts/budgets.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/measurement/surveys.h"
#include "analysis/summaries/comparison.h"
#include "analysis/summaries/rss_split.h"
#include "analysis/verdicts/verdicts.h"
#include "analysis/warnings/affected_processes.h"
#include "analysis/warnings/unseen_memory.h"
#include "base/text.h"
#include "base/units.h"

namespace dowse::analysis {
namespace {

// As in LeakSanitizer, an empty block counts as a byte.
std::vector<SiteRow> LostRows(const Verdicts& verdicts) {
  std::vector<SiteRow> rows;
  for (const Finding& finding : verdicts.findings) {
    if (finding.lost_blocks <= 0) continue;
    rows.push_back({finding.place, finding.lost, finding.caller});
    rows.back().figure.estimate.value = std::max(finding.lost.value(), finding.lost_blocks);
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [](const SiteRow& row) { return row.figure.value(); });
  return rows;
}

ValueWithError SumOf(const std::vector<SiteRow>& rows) {
  ValueWithError sum;
  for (const SiteRow& row : rows) sum += row.figure;
  return sum;
}

// A generous allowance for the recorded heap, with its slack, and for the files that are mapped.
double MostForHeapAndCode(const Profile& peak) {
  double files = 0;
  for (const capture::proto::Survey& survey : peak.model().surveys)
    files = std::max(files, static_cast<double>(survey.files() + survey.mapped_files()));
  return 3 * (peak.measurement.total.value() + peak.measurement.total.Error()) + files;
}

// Pids differ from run to run, so the baseline's processes are chosen by their programs' names.
Result<std::vector<int32_t>> CounterpartsOf(const std::vector<int32_t>& pids,
                                            const capture::Model& model,
                                            const capture::Model& baseline) {
  const auto names_by_pid = [](const capture::Model& of) {
    std::map<int32_t, std::string_view> names;  // The last program of each.
    for (const capture::ProcessId id : of.processes.ids()) {
      const capture::proto::Process& facts = of.processes[id].facts;
      if (!facts.command().empty()) names[facts.pid()] = ProgramNameOf(facts);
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
    DOWSE_TRY(CheckRss());
    DOWSE_TRY(CheckCoverage());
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

  void Note(const std::string& text) {
    if (std::ranges::count(audit_.caveats, text, &Warning::text) == 0)
      audit_.caveats.push_back({Warning::Kind::kDetail, text});
  }

  bool HasHeapBudget() const {
    return budgets_.peak || budgets_.lost || budgets_.allocations || budgets_.baseline != nullptr;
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
      // CheckCoverage deals with the memory that is not malloc's.
      if (warning.kind == Warning::Kind::kFigures &&
          (warning.subject == Warning::Subject::kRecording ||
           (warning.subject == Warning::Subject::kUnseenHeap && HasHeapBudget())))
        Object(model, warning.text);
    }
    if (HasHeapBudget() && (!profile->scope.Knows(metric) || model.start.import().has_no_unit()))
      Object(model, fmt::format("The capture has no figure for {}.", NameOf(metric)));
    return profile;
  }

  double LimitOver(const ValueWithError& baseline) const {
    return std::floor(baseline.value() * (1 + budgets_.increase) + 0.5);
  }

  // An unchanged program must fail less than once in a hundred runs, on any of its budgets.
  void CompareWith(const ValueWithError& old, BudgetResult& result) const {
    constexpr double kOneInAThousand = 3.1 / 1.96;
    result.limit = LimitOver(old);
    result.baseline = old.value();
    const double error = std::hypot(result.figure.Error(), old.Error());
    result.leeway = std::max(kOneInAThousand * error - (result.limit - old.value()), 0.0);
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
    BudgetResult result{name, metric, total};
    CompareWith(before->measurement.total, result);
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
    const std::vector<SiteRow> rows = LostRows(*verdicts);
    BudgetResult result{"lost",       Metric::kLive,
                        SumOf(rows),  static_cast<double>(budgets_.lost.value_or(0)),
                        std::nullopt, rows};
    if (budgets_.lost) audit_.results.push_back(result);
    if (!has_baseline) return {};
    const auto before = JudgeLosses(*budgets_.baseline);
    if (!before.ok() || !before->lost) return before.status();
    CompareWith(SumOf(LostRows(*before)), result);
    result.guilty = Increases(LostRows(*before), result.guilty);
    audit_.results.push_back(std::move(result));
    return {};
  }

  Status CheckRss() {
    if (!budgets_.rss) return {};
    const auto profile = ProfileFor(model_, Metric::kPeak);
    DOWSE_TRY(profile.status());
    const auto footprint = HighestFootprint(profile->scope);
    if (!footprint) {
      Object(model_, "The capture has no figure for rss.");
      return {};
    }
    BudgetResult result{
        "rss", Metric::kPeak, {{footprint->bytes}}, static_cast<double>(*budgets_.rss)};
    result.guilty = BySite(model_, profile->measurement, profile->sites);
    if (const auto residents = SummariseResident(profile->scope, profile->sites);
        !residents.empty()) {
      const ResidentSplit& split = residents[0].peak;
      std::ranges::copy(split.mappings, std::back_inserter(result.guilty));
      for (const ResidentPart& part : split.parts) {
        if (part.bytes >= split.total / 100 &&
            !std::set<std::string_view>{"live_heap", "mappings", "dowse"}.contains(part.key))
          result.guilty.push_back({{fmt::format("[{}]", part.title)}, {{part.bytes}}});
      }
    }
    std::ranges::stable_sort(result.guilty, std::greater(),
                             [](const SiteRow& row) { return row.figure.value(); });
    audit_.results.push_back(result);
    if (footprint->method == JointFootprint::Method::kSumOfRss)
      Note(
          "rss is the sum over the processes, so it counts the libraries that they share more than "
          "once.");
    if (model_.start.ignores_heap())
      Note("With --no-heap, rss includes dowse's own memory, and a brief spike can be missed.");
    if (budgets_.baseline == nullptr) return {};
    const auto before = ProfileFor(*budgets_.baseline, Metric::kPeak);
    DOWSE_TRY(before.status());
    if (const auto old = HighestFootprint(before->scope)) {
      // RSS differs from run to run, with huge pages and the page cache.
      constexpr double kUsualSpread = 4 << 20;
      CompareWith({{old->bytes}}, result);
      result.leeway =
          std::max(old->bytes * 1.05 + kUsualSpread + footprint->guessed - result.limit, 0.0);
      result.guilty.clear();
      audit_.results.push_back(std::move(result));
    }
    return {};
  }

  // The heap's budgets say nothing of memory that is outside its figures.
  Status CheckCoverage() {
    constexpr double kLeastBytes = 8 << 20;
    if (!HasHeapBudget() || selection_.heap != "malloc") return {};
    const auto profile = ProfileFor(model_, Metric::kPeak);
    DOWSE_TRY(profile.status());
    const auto unseen = UnseenMemoryIn(profile->scope);
    double peak = 0;
    for (const capture::ProcessId id : unseen.ids()) peak = std::max(peak, unseen[id].heap);
    const auto is_much = [&](double bytes) {
      return bytes >= kLeastBytes &&
             (bytes > peak / 2 ||
              (budgets_.peak && bytes + peak > static_cast<double>(*budgets_.peak)));
    };
    AffectedProcesses old;
    AffectedProcesses outside;
    double most_outside = 0;
    for (const capture::ProcessId id : unseen.ids()) {
      const capture::proto::Process& facts = model_.processes[id].facts;
      if (!profile->scope.Has(id)) continue;
      old.Add(facts, is_much(static_cast<double>(facts.held_bytes())) ? facts.held_bytes() : 0);
      outside.Add(facts, is_much(unseen[id].outside) ? 1 : 0);
      most_outside = std::max(most_outside, unseen[id].outside);
    }
    // Many small processes can hold much together.
    const auto footprint = HighestFootprint(profile->scope);
    const double together = footprint && profile->scope.IsVisible()
                                ? footprint->bytes - MostForHeapAndCode(*profile)
                                : 0;
    const auto report = [&](bool is_covered, const std::string& text, const char* remedy) {
      is_covered ? Note(text) : Object(model_, text + remedy);
    };
    if (old.processes != 0)
      report(budgets_.rss && !budgets_.peak,
             fmt::format("{} held {} before the attach, which the heap's figures leave out.",
                         old.Names(), FormatBytes(static_cast<double>(old.amount))),
             budgets_.peak ? " Use --max-rss in place of --max-peak, or record from the start."
                           : " Add --max-rss, or record from the start.");
    if (outside.processes != 0)
      report(budgets_.rss.has_value(),
             fmt::format(
                 "{} had up to {} that is not from malloc, which the heap's figures leave out.",
                 outside.Names(), FormatBytes(most_outside)),
             " Add --max-rss to give it a budget.");
    else if (old.processes == 0 && footprint && footprint->time_ns && together > 4 * kLeastBytes)
      report(budgets_.rss.has_value(),
             fmt::format(
                 "The processes had {} in RAM together, far more than the heap's figures show.",
                 FormatBytes(footprint->bytes)),
             " Add --max-rss to give it a budget.");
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
