#include "analysis/verdicts/scan_coverage.h"

#include <algorithm>
#include <map>

#include "analysis/warnings/affected_processes.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::Model;
using capture::ProcessId;

std::string WhyNoScanOf(const proto::Process& facts, const proto::Scan* scan) {
  if (scan != nullptr) return scan->failure();
  if (facts.ending() == proto::ENDING_SIGNAL)
    return "a signal ended it. A scan needs it to exit, or the recording to end first, as with "
           "--duration";
  if (facts.ending() == proto::ENDING_RUNNING)
    return "it was still being recorded where the file ends";
  if (facts.ending() == proto::ENDING_DETACHED) return "its recording was cut short";
  return "it ended without exit, or could not wait for the scan";
}

void DescribeScans(const Scope& scope, Verdicts& verdicts) {
  const Model& model = scope.model();
  Table<ProcessId, const proto::Scan*> scans(model.processes.size());
  for (const proto::Scan& scan : model.scans) scans[ProcessId{scan.process()}] = &scan;
  std::map<std::string, AffectedProcesses> unscanned;
  AffectedProcesses sampled;
  AffectedProcesses partial;
  AffectedProcesses escapable;
  AffectedProcesses escaping;
  AffectedProcesses spared;
  for (const ProcessId id : model.processes.ids()) {
    const proto::Process& facts = model.processes[id].facts;
    if (!scope.Has(id) || !scope.IsVisible(id) || facts.ending() == proto::ENDING_EXEC) continue;
    if (const std::string why = WhyNoScanOf(facts, scans[id]); !why.empty()) {
      unscanned[why].Add(facts, 1);
      continue;
    }
    verdicts.lost.emplace();
    (facts.mean_interval() != 0 ? sampled : partial).Add(facts, scans[id]->is_whole() ? 0 : 1);
    spared.Add(facts, scans[id]->spared_threads());
    (MissesFrees(facts) ? escaping : escapable).Add(facts, MayMissFrees(facts) ? 1 : 0);
  }
  for (const auto& [why, who] : unscanned)
    verdicts.blind_spots.push_back(
        fmt::format("There was no scan for lost blocks in {}: {}.", who.Names(), why));
  if (sampled.processes != 0)
    verdicts.blind_spots.push_back(fmt::format(
        "{} was sampled, so `lost` is only what the samples prove. A block counts as reachable if "
        "even a lost one that was not sampled points to it. Use --exact for all.",
        sampled.Names()));
  if (std::ranges::any_of(verdicts.findings, &Finding::unreached_blocks) && escaping.processes != 0)
    verdicts.blind_spots.push_back(fmt::format(
        "Some frees in {} escape the hooks, so blocks that nothing points to are not called lost.",
        escaping.Names()));
  for (const std::string& text : verdicts.blind_spots)
    verdicts.warnings.push_back({Warning::Kind::kFigures, text});
  if (partial.processes != 0)
    verdicts.warnings.push_back(
        {Warning::Kind::kDetail,
         fmt::format("In {}, some blocks were not recorded, as after an attach or a fork. They are "
                     "not judged, and what they point to counts as reachable.",
                     partial.Names())});
  if (spared.processes != 0 && std::ranges::any_of(verdicts.findings, &Finding::lost_blocks))
    verdicts.warnings.push_back(
        {Warning::Kind::kFigures,
         fmt::format("In {}, a thread was left blocked in a transfer, and its registers were not "
                     "read. A block that only they point to looks lost.",
                     spared.Names())});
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
  if (scope.heap() != capture::HeapId::kMalloc || IsOfMappings(scope.selection().metric))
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

bool MissesFrees(const proto::Process& facts) {
  return capture::HasUnseenAllocator(facts) || facts.missed_frees() != 0;
}

bool MayMissFrees(const proto::Process& facts) { return facts.was_running() || MissesFrees(facts); }

void DescribeCoverage(const Scope& scope, Verdicts& verdicts) {
  const std::string why = WhyNoScanApplies(scope);
  if (why.empty()) return DescribeScans(scope, verdicts);
  verdicts.blind_spots.push_back(why);
  verdicts.warnings.push_back({Warning::Kind::kDetail, why});
}

}  // namespace dowse::analysis
