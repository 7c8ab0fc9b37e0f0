#include "analysis/verdicts.h"

#include <algorithm>
#include <map>

#include "analysis/process_totals.h"
#include "analysis/sufferers.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::CellId;
using capture::Model;
using capture::ProcessId;

bool MayMissFrees(const proto::Process& facts) {
  return facts.was_running() || facts.bypasses_hooks() || facts.missed_frees() != 0;
}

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
    const auto by_site = FollowSites();
    for (const auto& [key, series] : by_site) AddHistory(findings_[key.first], key.second, series);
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
  bool IsSuppressed(CellId cell) const { return suppressed_[IndexOf(model_.cells[cell].stack)]; }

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
    return facts.ending() == proto::ENDING_EXIT
               ? EndOfWork(series, {std::min(facts.start_ns(), end_ns), end_ns})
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

  void AddLosses(const proto::Scan& scan) {
    constexpr double kOutweighsLive = 1e19;
    const proto::Process& facts = model_.processes[ProcessId{scan.process()}].facts;
    for (int row = 0; row < scan.cells_size(); ++row) {
      const CellId cell{scan.cells(row)};
      const CellId leader{scan.leaders(row)};
      if (!scope_.Has(cell) || IsSuppressed(cell)) continue;
      if (IsSuppressed(leader)) {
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
  std::vector<Finding> findings_;
  std::vector<double> weights_;
  Table<ProcessId, uint64_t> work_ends_;
  Table<ProcessId, uint64_t> idle_starts_;
};

std::string WhyNoScanOf(const proto::Process& facts, const proto::Scan* scan) {
  if (scan != nullptr) return scan->failure();
  if (facts.ending() == proto::ENDING_SIGNAL)
    return "a signal ended it. A scan needs it to exit, or the recording to end first, as with "
           "--duration";
  return "it ended without exit, or could not wait for the scan";
}

void DescribeScans(const Scope& scope, Verdicts& verdicts) {
  const Model& model = scope.model();
  Table<ProcessId, const proto::Scan*> scans(model.processes.size());
  for (const proto::Scan& scan : model.scans) scans[ProcessId{scan.process()}] = &scan;
  std::map<std::string, Sufferers> unscanned;
  Sufferers sampled;
  Sufferers partial;
  Sufferers escapable;
  for (const ProcessId id : model.processes.ids()) {
    const proto::Process& facts = model.processes[id].facts;
    if (!scope.Has(id) || !scope.IsVisible(id) || facts.ending() == proto::ENDING_EXEC) continue;
    if (const std::string why = WhyNoScanOf(facts, scans[id]); !why.empty()) {
      unscanned[why].Add(facts, 1);
      continue;
    }
    verdicts.lost.emplace();
    (facts.mean_interval() != 0 ? sampled : partial).Add(facts, scans[id]->is_whole() ? 0 : 1);
    escapable.Add(facts, MayMissFrees(facts) ? 1 : 0);
  }
  for (const auto& [why, who] : unscanned)
    verdicts.blind_spots.push_back(
        fmt::format("There was no scan for lost blocks in {}: {}.", who.Names(), why));
  if (sampled.processes != 0)
    verdicts.blind_spots.push_back(fmt::format(
        "{} was sampled, so `lost` is only what the samples prove. A block counts as reachable if "
        "even a lost one that was not sampled points to it. Use --exact for all.",
        sampled.Names()));
  for (const std::string& text : verdicts.blind_spots)
    verdicts.warnings.push_back({Warning::Kind::kFigures, text});
  if (partial.processes != 0)
    verdicts.warnings.push_back(
        {Warning::Kind::kDetail,
         fmt::format("In {}, some blocks were not recorded, as after an attach or a fork. They are "
                     "not judged, and what they point to counts as reachable.",
                     partial.Names())});
  if (escapable.processes != 0 &&
      std::ranges::any_of(verdicts.findings, &Finding::free_may_have_escaped))
    verdicts.warnings.push_back(
        {Warning::Kind::kFigures,
         fmt::format("In {}, a free may have escaped the hooks, as one does through a pointer to "
                     "free that was copied before an attach. Such a block can look lost.",
                     escapable.Names())});
}

std::string WhyNoScanApplies(const Scope& scope) {
  const Model& model = scope.model();
  if (scope.heap() != capture::HeapId::kMalloc || scope.selection().metric == Metric::kMapped)
    return "Only malloc's blocks are scanned, so nothing here can be called lost.";
  if (!model.start.finds_leaks() || model.start.has_import())
    return "Nothing can be called lost without a scan. Record with --leaks.";
  const uint64_t to_ns = scope.selection().to_ns.value_or(UINT64_MAX);
  if (std::ranges::any_of(model.scans, [&](const proto::Scan& scan) {
        return scope.Has(ProcessId{scan.process()}) && scan.time_ns() > to_ns;
      }))
    return "Lost blocks are known only at the end, which is not selected.";
  return "";
}

}  // namespace

Verdicts Judge(const Scope& scope, const Sites& sites, const Suppressions& suppressions) {
  Verdicts verdicts;
  const std::vector<bool> suppressed = suppressions.Matches(scope.model());
  const bool is_for_mappings = scope.selection().metric == Metric::kMapped;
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
  if (const std::string why = WhyNoScanApplies(scope); !why.empty()) {
    verdicts.blind_spots.push_back(why);
    verdicts.warnings.push_back({Warning::Kind::kDetail, why});
  } else {
    DescribeScans(scope, verdicts);
  }
  if (scope.model().duration_ns < kShortestGrowth && !verdicts.lost)
    verdicts.warnings.push_back(
        {Warning::Kind::kDetail, "The recording is too short to show growth."});
  for (const Finding& finding : verdicts.findings) {
    if (verdicts.lost) *verdicts.lost += finding.lost;
  }
  return verdicts;
}

}  // namespace dowse::analysis
