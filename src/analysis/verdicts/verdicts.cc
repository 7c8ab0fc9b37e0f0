#include "analysis/verdicts/verdicts.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/verdicts/resident_mappings.h"
#include "analysis/verdicts/scan_coverage.h"
#include "analysis/verdicts/trends.h"
#include "base/units.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::CellId;
using capture::Model;
using capture::ProcessId;

// Gathers the evidence in one heap.
class Inquiry {
 public:
  Inquiry(const Scope& scope, const Sites& sites, const std::vector<bool>& suppressed,
          Verdicts& verdicts)
      : scope_(scope), sites_(sites), suppressed_(suppressed), verdicts_(verdicts) {}

  std::vector<Finding> Run() {
    FindSuppressedFollowers();
    NumberSites();
    Histories histories = FollowSites(scope_, site_of_);
    const bool is_mapping = scope_.heap() == capture::HeapId::kMappings;
    std::set<ProcessId> surveyed;
    if (is_mapping && !IsOfMappings(scope_.selection().metric))
      surveyed = CountOnlyResident(scope_, site_of_, histories);
    // A process that ended before any survey was too small for its mappings to matter.
    if (!surveyed.empty())
      std::erase_if(histories.by_site,
                    [&](const auto& entry) { return !surveyed.contains(entry.first.second); });
    FindTrends(scope_, histories, findings_);
    for (const proto::Scan& scan : model_.scans) {
      if (scan.time_ns() <= scope_.selection().to_ns.value_or(UINT64_MAX)) AddLosses(scan);
    }
    for (Finding& finding : findings_) {
      finding.is_mapping = is_mapping;
      finding.is_address_space = is_mapping && surveyed.empty();
      Conclude(finding);
    }
    ChooseStacks(histories);
    NoteSlowestVisibleGrowth(histories);
    std::erase_if(findings_, [](const Finding& finding) {
      return finding.held.value() < 0.5 && finding.lost_blocks + finding.unreached_blocks == 0;
    });
    return std::move(findings_);
  }

 private:
  bool Matches(CellId cell) const { return suppressed_[IndexOf(model_.cells[cell].stack)]; }
  bool IsSuppressed(CellId cell) const { return Matches(cell) || followers_.contains(cell); }

  // A cell that holds nothing but what suppressed blocks lead to must not count as growing either.
  void FindSuppressedFollowers() {
    std::map<CellId, double> led_bytes;
    for (const proto::Scan& scan : model_.scans) {
      for (int row = 0; row < scan.cells_size(); ++row) {
        if (Matches(CellId{scan.leaders(row)}))
          led_bytes[CellId{scan.cells(row)}] += scan.bytes(row);
      }
    }
    for (const auto& [cell, bytes] : led_bytes) {
      if (bytes >= model_.cells[cell].total.live.value - 0.5) followers_.insert(cell);
    }
  }

  void NumberSites() {
    SiteNumbers numbers(model_, sites_);
    const Scope replaced = scope_.ForReplaced();
    site_of_[CellId{}] = kNoSite;
    for (const CellId id : model_.cells.ids()) {
      const bool counts =
          scope_.Has(id) || (scope_.heap() == capture::HeapId::kMalloc && replaced.Has(id));
      if (scope_.Has(id) && IsSuppressed(id))
        verdicts_.suppressed_bytes += model_.cells[id].total.live.value;
      const uint32_t site =
          counts && !IsSuppressed(id) ? numbers.Of(model_.cells[id].stack) : kNoSite;
      if (site == findings_.size()) findings_.emplace_back();
      site_of_.Add(site);
    }
  }

  void AddLosses(const proto::Scan& scan) {
    const proto::Process& facts = model_.processes[ProcessId{scan.process()}].facts;
    // Each of a process's messages repeats this figure.
    if (scope_.heap() == capture::HeapId::kMalloc && scope_.Has(ProcessId{scan.process()}) &&
        scanned_.insert(scan.process()).second)
      verdicts_.suppressed_bytes += std::clamp(scan.ignored_bytes(), 0.0, 1e19);
    for (int row = 0; row < scan.cells_size(); ++row) {
      const CellId cell{scan.cells(row)};
      const CellId leader{scan.leaders(row)};
      if (!scope_.Has(cell) || site_of_[cell] == kNoSite) continue;
      if (Matches(leader)) {
        verdicts_.suppressed_bytes += scan.bytes(row);
        continue;
      }
      Finding& finding = findings_[site_of_[cell]];
      losses_[cell] += scan.bytes(row) + scan.blocks(row);
      finding.free_may_have_escaped |= MayMissFrees(facts);
      if (MissesFrees(facts)) {
        finding.unreached_blocks += scan.blocks(row);
        continue;
      }
      finding.lost += {{scan.bytes(row), scan.variances(row)},
                       scan.variances(row) > 0 ? static_cast<double>(facts.mean_interval()) : 0};
      finding.indirectly_lost += leader != CellId{} ? scan.bytes(row) : 0;
      finding.lost_blocks += scan.blocks(row);
      finding.losing_processes += losers_.emplace(site_of_[cell], scan.process()).second ? 1 : 0;
    }
  }

  static void Conclude(Finding& finding) {
    if (finding.growth) finding.verdict = Verdict::kGrowing;
    // Blocks that seem to pile up, and that nothing points to, are what an unseen free leaves.
    if (finding.unreached_blocks > 0) {
      finding.growth.reset();
      finding.doubt = {Doubt::Kind::kEscapedFrees};
    }
    if (finding.growth) finding.doubt.reset();
    if (finding.doubt) finding.verdict = Verdict::kUnsure;
    // A few lost blocks must not hide that the same line also fills a cache.
    if (finding.lost_blocks > 0 &&
        (!finding.growth || finding.lost.value() >= finding.growth->rise.value() / 10)) {
      finding.verdict = Verdict::kLost;
      finding.doubt.reset();
    }
  }

  // A site is shown by the stacks that earned it its verdict.
  void ChooseStacks(Histories& histories) {
    struct Choice {
      std::pair<double, double> weight{-1, -1};
      double most_held = 0;  // By a cell whose holder is known.
      CallerTally accused;
      CallerTally holding;
    };
    std::vector<Choice> choices(findings_.size());
    for (const CellId id : model_.cells.ids()) {
      if (site_of_[id] == kNoSite) continue;
      const capture::Cell& cell = model_.cells[id];
      Finding& finding = findings_[site_of_[id]];
      Choice& choice = choices[site_of_[id]];
      const Call call = sites_.SiteOf(cell.stack);
      const double held = std::max(cell.total.live.value, cell.at_process_peak.value);
      double blame = 0;
      if (finding.verdict == Verdict::kLost || finding.unreached_blocks > 0) {
        blame = losses_[id];
      } else if (finding.IsSuspect()) {
        blame = std::max(std::exchange(histories.gains[cell.stack], 0), 0.0);
      }
      choice.accused.Add(cell.stack, blame);
      choice.holding.Add(cell.stack, held);
      if (std::pair(blame, held) <= choice.weight) continue;
      choice.weight = {blame, held};
      finding.call = call;
    }
    for (const auto& [cell, holder] : model_.holders) {
      const auto site = site_of_[cell];
      const double held =
          std::max(model_.cells[cell].total.live.value, model_.cells[cell].at_process_peak.value);
      if (site == kNoSite ||
          sites_.SiteOf(model_.cells[cell].stack).stack != findings_[site].call.stack ||
          held < choices[site].most_held)
        continue;
      choices[site].most_held = held;
      findings_[site].holder = holder;
    }
    for (size_t site = 0; site < findings_.size(); ++site) {
      Choice& choice = choices[site];
      findings_[site].place = PlaceOf(model_, findings_[site].call);
      findings_[site].caller =
          (choice.weight.first > 0 ? choice.accused : choice.holding).Heaviest(model_, sites_);
    }
  }

  // A site that never got a sample has no row to say so.
  void NoteSlowestVisibleGrowth(const Histories& histories) {
    if (scope_.heap() == capture::HeapId::kMappings) return;
    double interval = 0;
    for (const ProcessId id : model_.processes.ids()) {
      if (scope_.Has(id) && scope_.IsVisible(id))
        interval = std::max(interval, histories.intervals[id]);
    }
    constexpr double kNotableInterval = 1024;
    if (interval < kNotableInterval || model_.duration_ns < kShortestGrowth) return;
    verdicts_.warnings.push_back(
        {Warning::Kind::kDetail,
         fmt::format(
             "At this sampling, a site that gains under {} can be unsure, and one that gains "
             "under {} can be missing. Record for longer, or with a narrower --interval.",
             FormatBytes(kEnoughSamples * interval), FormatBytes(3 * interval))});
  }

  const Scope& scope_;
  const Model& model_ = scope_.model();
  const Sites& sites_;
  const std::vector<bool>& suppressed_;
  Verdicts& verdicts_;
  std::set<CellId> followers_;
  std::set<uint32_t> scanned_;
  Table<CellId, uint32_t> site_of_;
  std::vector<Finding> findings_;
  Table<CellId, double> losses_{model_.cells.size()};
  std::set<std::pair<uint32_t, uint32_t>> losers_;  // Sites, with their processes.
};

}  // namespace

ValueWithError Finding::bytes() const {
  if (verdict == Verdict::kLost) return lost;
  ValueWithError figure = held;
  if (verdict == Verdict::kGrowing) figure.estimate += {-replaced.value, replaced.variance};
  return figure;
}

Verdicts Judge(const Scope& scope, const Sites& sites, const Suppressions& suppressions) {
  Verdicts verdicts;
  const std::vector<bool> suppressed = suppressions.Matches(scope.model());
  const bool is_for_mappings = IsOfMappings(scope.selection().metric);
  if (!is_for_mappings) verdicts.findings = Inquiry(scope, sites, suppressed, verdicts).Run();
  if (scope.heap() == capture::HeapId::kMalloc) {
    Verdicts apart;
    for (Finding& finding :
         Inquiry(scope.ForMappings(), sites, suppressed, is_for_mappings ? verdicts : apart)
             .Run()) {
      if (is_for_mappings || finding.growth) verdicts.findings.push_back(std::move(finding));
    }
  }
  std::ranges::stable_sort(verdicts.findings, std::greater(), [](const Finding& finding) {
    return std::tuple(finding.verdict < Verdict::kUnsure, finding.IsSuspect(),
                      finding.bytes().value());
  });
  DescribeCoverage(scope, verdicts);
  if (scope.model().duration_ns < kShortestGrowth && !verdicts.lost)
    verdicts.warnings.push_back(
        {Warning::Kind::kDetail, "The recording is too short to show growth."});
  for (const Finding& finding : verdicts.findings) {
    if (verdicts.lost) *verdicts.lost += finding.lost;
    verdicts.lost_blocks += finding.lost_blocks;
  }
  return verdicts;
}

}  // namespace dowse::analysis
