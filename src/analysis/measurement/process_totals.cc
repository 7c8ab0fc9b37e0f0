#include "analysis/measurement/process_totals.h"

#include <algorithm>

namespace dowse::analysis {

// A peak that was measured well, early on, says nothing of later moments that were measured badly.
// If any of those looked higher, the noise at their interval is what could hide.
double DoubtAbout(const capture::Peak& peak, double bytes, double interval) {
  const double noise = ValueWithError{{bytes, bytes * interval}, interval}.Error();
  return std::max({peak.rival_bytes - bytes, std::min(peak.highest_bytes - bytes, noise), 0.0});
}

Table<capture::ProcessId, ProcessTotals> TotalsByProcess(const Scope& scope) {
  const capture::Model& model = scope.model();
  Table<capture::ProcessId, ProcessTotals> totals(model.processes.size());
  for (const capture::CellId id : model.cells.ids()) {
    const capture::Cell& cell = model.cells[id];
    if (!IsTime(scope.selection().metric) || scope.Has(id)) totals[cell.process].time += cell.time;
    if (cell.heap != scope.heap()) continue;
    totals[cell.process].counters += cell.total;
    totals[cell.process].stored_peak += cell.at_process_peak;
  }
  for (const capture::ProcessId id : totals.ids()) {
    totals[id].was_spike = model.PeakOf(id, scope.heap()).was_spike;
    totals[id].peak_doubt =
        DoubtAbout(model.PeakOf(id, scope.heap()), std::max(totals[id].peak().value, 0.0),
                   static_cast<double>(model.processes[id].facts.mean_interval()));
  }
  return totals;
}

bool IsStub(const capture::proto::Process& facts, const ProcessTotals& totals) {
  return facts.ending() == capture::proto::ENDING_EXEC && totals.peak().value < (1 << 20) &&
         totals.time.wall.value + totals.time.cpu.value < 50e6;
}

uint64_t EndOf(const capture::Model& model, capture::ProcessId process) {
  const capture::proto::Process& facts = model.processes[process].facts;
  if (facts.exit_ns() != 0) return facts.exit_ns();
  return facts.end_ns() != 0 ? facts.end_ns() : model.duration_ns;
}

std::vector<capture::ProcessId> RankByPeak(const Scope& scope,
                                           const Table<capture::ProcessId, ProcessTotals>& totals) {
  std::vector<capture::ProcessId> ranked;
  for (const capture::ProcessId id : totals.ids()) {
    if (scope.Has(id)) ranked.push_back(id);
  }
  std::ranges::stable_sort(ranked, std::greater(), [&](capture::ProcessId id) {
    return IsTime(scope.selection().metric) ? totals[id].time.cpu.value : totals[id].peak().value;
  });
  return ranked;
}

}  // namespace dowse::analysis
