#include "analysis/summaries/killed_processes.h"

#include <algorithm>

#include "analysis/measurement/process_totals.h"

namespace dowse::analysis {
namespace {

using capture::ProcessId;

constexpr uint64_t kLongestWindow = 5'000'000'000;
constexpr size_t kMostKills = 3;

bool IsCommand(const capture::Model& model, ProcessId process) {
  const int32_t pid = model.processes[process].facts.pid();
  while (process != ProcessId{} && model.processes[process].facts.pid() == pid)
    process = ProcessId{model.processes[process].facts.parent()};
  return process == ProcessId{};
}

Kill Describe(const Scope& scope, ProcessId process) {
  const capture::Model& model = scope.model();
  const capture::proto::Process& facts = model.processes[process].facts;
  const uint64_t end_ns = std::max(EndOf(model, process), facts.start_ns());
  Kill kill{process, std::min(kLongestWindow, (end_ns - facts.start_ns()) / 2)};
  for (const capture::proto::Resident& resident : model.residents) {
    if (ProcessId{resident.process()} == process) kill.resident_bytes = resident.bytes();
  }
  for (const Metric metric : {Metric::kLive, Metric::kMapped}) {
    Selection selection = scope.selection();
    selection.metric = metric;
    selection.pids = {facts.pid()};
    selection.to_ns = end_ns;
    const auto last = ProfileOf(model, selection);
    selection.to_ns = end_ns - kill.window_ns;
    const auto earlier = ProfileOf(model, selection);
    if (!last.ok() || !earlier.ok() || last->measurement.total.value() == 0) continue;
    LastMoments moments{metric, last->measurement.total,
                        BySite(model, last->measurement, last->sites),
                        Compare(*earlier, *last).sites};
    std::erase_if(moments.risers, [](const SiteDifference& site) {
      return site.change() < 0 || site.IsWithinError();
    });
    kill.memories.push_back(std::move(moments));
  }
  return kill;
}

}  // namespace

std::vector<Kill> NotableKills(const Scope& scope) {
  const capture::Model& model = scope.model();
  std::vector<Kill> kills;
  if (scope.selection().from_ns || scope.selection().to_ns || model.start.has_import() ||
      !model.history.is_known() || !scope.Knows(Metric::kLive))
    return kills;
  const std::vector<ProcessId> ranked = RankByPeak(scope, TotalsByProcess(scope));
  for (const ProcessId id : ranked) {
    const capture::proto::Process& facts = model.processes[id].facts;
    if (model.processes[id].WasKilled() && kills.size() < kMostKills &&
        (facts.oom() == capture::proto::OOM_COUNTED || id == ranked[0] || IsCommand(model, id)))
      kills.push_back(Describe(scope, id));
  }
  return kills;
}

}  // namespace dowse::analysis
