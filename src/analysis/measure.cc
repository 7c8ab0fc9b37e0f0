#include "analysis/measure.h"

#include <algorithm>

#include "analysis/process_totals.h"

namespace dowse::analysis {
namespace {

using capture::Cell;
using capture::CellId;
using capture::Estimate;
using capture::Model;
using capture::ProcessId;

Estimate Pick(const capture::Counters& counters, Metric metric) {
  switch (metric) {
    case Metric::kAllocated:
      return counters.allocated;
    case Metric::kAllocations:
      return counters.allocations;
    case Metric::kTemporary:
      return counters.temporary;
    case Metric::kLiveBlocks:
      return {counters.live_blocks, 0};
    default:
      return counters.live;
  }
}

template <typename Value>
void FillCells(const Scope& scope, Measurement& result, Value value) {
  for (const CellId id : scope.model().cells.ids()) {
    if (scope.Has(id)) result.cells[id] = value(scope.model().cells[id]);
  }
}

void SumTicks(const Scope& scope, Measurement& result, uint64_t from_ns, uint64_t to_ns) {
  for (const capture::Tick& tick : scope.model().ticks) {
    if (tick.time_ns < from_ns || tick.time_ns > to_ns) continue;
    for (const capture::Change& change : scope.model().ChangesOf(tick)) {
      if (scope.Has(change.cell)) result.cells[change.cell] += Pick(change.counters, result.metric);
    }
  }
}

void MeasureMoment(const Scope& scope, Measurement& result, uint64_t time_ns) {
  const Model& model = scope.model();
  result.moment_ns = time_ns;
  SumTicks(scope, result, 0, time_ns);
  for (const CellId id : model.cells.ids()) {
    if (model.processes[model.cells[id].process].EndedBefore(time_ns)) result.cells[id] = {};
  }
}

void MeasureHighestTick(const Scope& scope, Measurement& result) {
  const Selection& selection = scope.selection();
  TimePoint highest{selection.from_ns.value_or(0), 0, 0};
  for (const TimePoint& point : scope.Timeline()) {
    if (point.time_ns > selection.to_ns.value_or(UINT64_MAX)) break;
    // What was live when the span began counts too.
    if (point.time_ns <= selection.from_ns.value_or(0)) {
      highest.live_bytes = point.live_bytes;
    } else if (point.live_bytes > highest.live_bytes) {
      highest = point;
    }
  }
  result.is_highest_tick = true;
  MeasureMoment(scope, result, highest.time_ns);
}

// Returns the bytes of a rival moment. The joint peak is never taken to be lower than a process's
// own, as sampling could make it.
double MeasureStoredPeak(const Scope& scope, Measurement& result) {
  const Model& model = scope.model();
  const auto totals = TotalsByProcess(model);
  ProcessId highest{};
  for (const ProcessId id : model.processes.ids()) {
    if (scope.Has(id) && totals[id].peak().value > totals[highest].peak().value) highest = id;
  }
  const auto joint_share = [&](const Cell& cell) {
    return model.processes[cell.process].EndedBefore(model.joint_peak.time_ns) ? Estimate{}
                                                                               : cell.at_joint_peak;
  };
  double joint = 0;
  for (const CellId id : model.cells.ids()) joint += joint_share(model.cells[id]).value;
  if (scope.selection().pids.empty() && joint >= totals[highest].peak().value) {
    FillCells(scope, result, joint_share);
    result.moment_ns = model.joint_peak.time_ns;
    return model.joint_peak.rival_bytes;
  }
  const capture::Process& process = model.processes[highest];
  const bool at_end = totals[highest].PeaksAtEnd();
  FillCells(scope, result, [&](const Cell& cell) {
    if (cell.process != highest) return Estimate{};
    return at_end ? cell.total.live : cell.at_process_peak;
  });
  const uint64_t end_ns = process.facts.end_ns() != 0 ? process.facts.end_ns() : model.duration_ns;
  result.moment_ns = at_end ? end_ns : process.peak.time_ns;
  return process.peak.rival_bytes;
}

void AddUp(const Scope& scope, Measurement& result) {
  const Model& model = scope.model();
  // A stored peak is valued by half of the samples, each of which weighs double.
  const double factor = result.metric == Metric::kPeak && !result.is_highest_tick ? 2 : 1;
  const uint64_t until_ns = result.moment_ns.value_or(scope.selection().to_ns.value_or(UINT64_MAX));
  for (const ProcessId id : model.processes.ids()) {
    const capture::Process& process = model.processes[id];
    if (!scope.Has(id) || until_ns < process.facts.sampled_since_ns() ||
        (result.moment_ns && process.EndedBefore(until_ns))) {
      continue;
    }
    result.unseen_bytes[id] = factor * static_cast<double>(process.facts.mean_interval());
    if (CountsBytes(result.metric)) result.total += {{}, result.unseen_bytes[id]};
  }
  for (const CellId id : model.cells.ids()) {
    if (scope.Has(id)) result.total += result.FigureOf(model, id);
  }
}

}  // namespace

Figure Measurement::FigureOf(const Model& model, CellId cell) const {
  const Cell& row = model.cells[cell];
  const double bytes = unseen_bytes[row.process];
  if (CountsBytes(metric) || bytes == 0) return {cells[cell], bytes};
  // In blocks, a sample weighs about as much as this cell's earlier ones did.
  const Estimate& blocks = row.total.allocations;
  return {cells[cell], blocks.value > 0 ? blocks.variance / blocks.value : 0};
}

Measurement Measure(const Scope& scope, Metric metric) {
  const Selection& selection = scope.selection();
  Measurement result{.metric = metric,
                     .cells = Table<CellId, Estimate>(scope.model().cells.size()),
                     .unseen_bytes = Table<ProcessId, double>(scope.model().processes.size())};
  const bool is_level = metric == Metric::kLive || metric == Metric::kLiveBlocks;
  const bool has_span = selection.to_ns || (selection.from_ns && !is_level);
  double rival_bytes = 0;
  if (metric == Metric::kPeak) {
    if (!has_span && selection.pids.size() <= 1 && selection.threads.empty() &&
        selection.focus.empty()) {
      rival_bytes = MeasureStoredPeak(scope, result);
    } else {
      MeasureHighestTick(scope, result);
    }
  } else if (!has_span) {
    FillCells(scope, result, [=](const Cell& cell) { return Pick(cell.total, metric); });
  } else if (is_level) {
    MeasureMoment(scope, result, selection.to_ns.value_or(0));
  } else {
    SumTicks(scope, result, selection.from_ns.value_or(0), selection.to_ns.value_or(UINT64_MAX));
  }
  AddUp(scope, result);
  result.total.doubt = std::max(rival_bytes - result.total.value(), 0.0);
  return result;
}

}  // namespace dowse::analysis
