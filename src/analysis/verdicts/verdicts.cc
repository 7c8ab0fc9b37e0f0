#include "analysis/verdicts/verdicts.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/measurement/process_totals.h"
#include "analysis/verdicts/scan_coverage.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::CellId;
using capture::Model;
using capture::ProcessId;

void Append(std::vector<Level>& series, uint64_t time_ns, const capture::Counters& change) {
  if (series.empty() || series.back().time_ns != time_ns)
    series.emplace_back(series.empty() ? Level{} : series.back()).time_ns = time_ns;
  series.back().live += change.live;
  series.back().allocated += change.allocated.value;
}

// Gathers the evidence in one heap.
class Inquiry {
 public:
  Inquiry(const Scope& scope, const Sites& sites, const std::vector<bool>& suppressed,
          Verdicts& verdicts)
      : scope_(scope), sites_(sites), suppressed_(suppressed), verdicts_(verdicts) {}

  std::vector<Finding> Run() {
    FindSuppressedFollowers();
    const auto by_site = FollowSites();
    for (const auto& [key, series] : by_site) {
      if (!WasOutlived(key.second)) AddHistory(findings_[key.first], key.second, series);
    }
    for (const auto& [key, series] : by_site) {
      if (WasOutlived(key.second)) AddPastGrowth(findings_[key.first], key.second, series);
    }
    for (const proto::Scan& scan : model_.scans) {
      if (scan.time_ns() <= scope_.selection().to_ns.value_or(UINT64_MAX)) AddLosses(scan);
    }
    std::erase_if(findings_, [](const Finding& finding) {
      return finding.held.value() < 0.5 && finding.lost_blocks == 0;
    });
    for (Finding& finding : findings_) Conclude(finding);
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

  // The stack with the most weight stands for the site.
  uint32_t Enter(CellId cell, double weight) {
    const capture::StackId stack = model_.cells[cell].stack;
    const uint32_t number = numbers_.Of(stack);
    if (number == findings_.size()) findings_.emplace_back(), weights_.push_back(-1);
    if (weight > weights_[number]) {
      weights_[number] = weight;
      findings_[number].call = sites_.SiteOf(stack);
    }
    return number;
  }

  std::map<std::pair<uint32_t, ProcessId>, std::vector<Level>> FollowSites() {
    std::map<std::pair<uint32_t, ProcessId>, std::vector<Level>> by_site;
    Table<CellId, std::vector<Level>*> series(model_.cells.size());
    for (const CellId id : model_.cells.ids()) {
      const capture::Cell& cell = model_.cells[id];
      if (!scope_.Has(id)) continue;
      if (IsSuppressed(id)) {
        verdicts_.suppressed_bytes += cell.total.live.value;
      } else {
        series[id] = &by_site[{
            Enter(id, std::max(cell.total.live.value, cell.at_process_peak.value)), cell.process}];
      }
    }
    Table<ProcessId, std::vector<Level>> by_process(model_.processes.size());
    for (const capture::Tick& tick : model_.ticks) {
      for (const capture::Change& change : model_.ChangesOf(tick)) {
        const capture::Cell& cell = model_.cells[change.cell];
        const uint64_t time_ns = std::min(tick.time_ns, EndOf(model_, cell.process));
        if (cell.heap == scope_.heap()) Append(by_process[cell.process], time_ns, change.counters);
        if (series[change.cell] != nullptr) Append(*series[change.cell], time_ns, change.counters);
      }
    }
    for (const ProcessId id : model_.processes.ids()) {
      const uint64_t end_ns = WorkEnd(id, by_process[id]);
      work_ends_.Add(end_ns);
      idle_starts_.Add(StartOfIdleness(
          by_process[id], {std::min(model_.processes[id].facts.start_ns(), end_ns), end_ns}));
    }
    return by_site;
  }

  uint64_t WorkEnd(ProcessId process, std::span<const Level> series) const {
    const proto::Process& facts = model_.processes[process].facts;
    const uint64_t end_ns = EndOf(model_, process);
    const bool may_have_shut_down = facts.summary() != proto::SUMMARY_NONE
                                        ? facts.end_ns() != 0
                                        : facts.ending() == proto::ENDING_EXIT;
    return may_have_shut_down ? EndOfWork(series, {std::min(facts.start_ns(), end_ns), end_ns})
                              : end_ns;
  }

  void AddHistory(Finding& finding, ProcessId process, std::span<const Level> series) const {
    const Selection& selection = scope_.selection();
    const proto::Process& facts = model_.processes[process].facts;
    Span life{std::max(facts.start_ns(), selection.from_ns.value_or(0)),
              std::min(work_ends_[process], selection.to_ns.value_or(UINT64_MAX))};
    if (life.to_ns < life.from_ns) return;
    // A small site may have been freed before the process as a whole began to shrink.
    const Span own_life{life.from_ns,
                        std::clamp(WorkEnd(process, series), life.from_ns, life.to_ns)};
    auto growth = GrowthIn(series, own_life);
    if (!growth)
      growth = GrowthIn(series, {life.from_ns, std::min(own_life.to_ns, idle_starts_[process])});
    if (!growth && !finding.near_miss) finding.near_miss = RiseIn(series, own_life);
    if (growth) life = own_life;
    const capture::Estimate held = std::ranges::max(
        LevelAt(series, life.to_ns).live,
        LevelAt(series, selection.to_ns.value_or(UINT64_MAX)).live, {}, &capture::Estimate::value);
    finding.held += {held, held.variance > 0.5 ? static_cast<double>(facts.mean_interval()) : 0};
    for (size_t i = 0; i < finding.shape.size(); ++i)
      finding.shape[i] += LevelAt(series, life.to_ns - life.length() / finding.shape.size() *
                                                           (finding.shape.size() - 1 - i))
                              .live.value;
    if (!growth) return;
    finding.bytes_per_second += growth->BytesPerSecond();
    if (!finding.growth || growth->BytesPerSecond() > finding.growth->BytesPerSecond())
      finding.growth = growth;
  }

  bool WasOutlived(ProcessId process) const {
    const auto to_ns = scope_.selection().to_ns.value_or(UINT64_MAX);
    return model_.processes[process].facts.summary() == proto::SUMMARY_OUTLIVED &&
           EndOf(model_, process) <= to_ns;
  }

  // A fleet's memory does not add up across time. So of the processes that have gone, only the
  // fastest speaks, and only where the others show no growth.
  void AddPastGrowth(Finding& finding, ProcessId process, std::span<const Level> series) const {
    if (finding.growth && !finding.is_past) return;
    Finding past{.call = finding.call, .is_past = true};
    AddHistory(past, process, series);
    if (past.bytes_per_second > finding.bytes_per_second) finding = past;
  }

  void AddLosses(const proto::Scan& scan) {
    constexpr double kOutweighsLive = 1e19;
    const proto::Process& facts = model_.processes[ProcessId{scan.process()}].facts;
    for (int row = 0; row < scan.cells_size(); ++row) {
      const CellId cell{scan.cells(row)};
      const CellId leader{scan.leaders(row)};
      if (!scope_.Has(cell) || IsSuppressed(cell)) continue;
      if (Matches(leader)) {
        verdicts_.suppressed_bytes += scan.bytes(row);
        continue;
      }
      Finding& finding = findings_[Enter(cell, kOutweighsLive * (1 + scan.bytes(row)))];
      finding.lost += {{scan.bytes(row), scan.variances(row)},
                       scan.variances(row) > 0 ? static_cast<double>(facts.mean_interval()) : 0};
      finding.indirectly_lost += leader != CellId{} ? scan.bytes(row) : 0;
      finding.lost_blocks += scan.blocks(row);
      finding.free_may_have_escaped |= MayMissFrees(facts);
    }
  }

  void Conclude(Finding& finding) const {
    finding.place = PlaceOf(model_, finding.call);
    finding.caller = sites_.OwnCallerOf(finding.call);
    finding.is_mapping = scope_.heap() == capture::HeapId::kMappings;
    if (finding.growth) finding.verdict = Verdict::kGrowing;
    // A few lost blocks must not hide that the same line also fills a cache.
    if (finding.lost_blocks > 0 &&
        (!finding.growth || finding.lost.value() >= finding.growth->rise.value() / 10))
      finding.verdict = Verdict::kLost;
  }

  const Scope& scope_;
  const Model& model_ = scope_.model();
  const Sites& sites_;
  const std::vector<bool>& suppressed_;
  Verdicts& verdicts_;
  SiteNumbers numbers_{model_, sites_};
  std::set<CellId> followers_;
  std::vector<Finding> findings_;
  std::vector<double> weights_;
  Table<ProcessId, uint64_t> work_ends_;
  Table<ProcessId, uint64_t> idle_starts_;
};

}  // namespace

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
    return std::pair(finding.verdict != Verdict::kStable, finding.bytes().value());
  });
  DescribeCoverage(scope, verdicts);
  if (scope.model().duration_ns < kShortestGrowth && !verdicts.lost)
    verdicts.warnings.push_back(
        {Warning::Kind::kDetail, "The recording is too short to show growth."});
  for (const Finding& finding : verdicts.findings) {
    if (verdicts.lost) *verdicts.lost += finding.lost;
  }
  return verdicts;
}

}  // namespace dowse::analysis
