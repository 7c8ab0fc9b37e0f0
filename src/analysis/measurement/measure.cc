#include "analysis/measurement/measure.h"

#include <algorithm>

#include "analysis/measurement/process_totals.h"

namespace dowse::analysis {
namespace {

using capture::Cell;
using capture::CellId;
using capture::Estimate;
using capture::Model;
using capture::ProcessId;

Estimate Pick(const capture::Counters& counters, MetricInfo::Counter counter) {
  switch (counter) {
    case MetricInfo::Counter::kAllocated:
      return counters.allocated;
    case MetricInfo::Counter::kAllocations:
      return counters.allocations;
    case MetricInfo::Counter::kTemporary:
      return counters.temporary;
    case MetricInfo::Counter::kLiveBlocks:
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
  const MetricInfo::Counter counter = InfoOf(result.metric).counter;
  const auto& sums = scope.SumOfTicks(from_ns, to_ns);
  for (const CellId id : sums.ids()) {
    if (scope.Has(id)) result.cells[id] = Pick(sums[id], counter);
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
  // What was live when the span began counts too.
  TimePoint highest{selection.from_ns.value_or(0), 0, 0};
  Measurement start = result;
  MeasureMoment(scope, start, highest.time_ns);
  for (const CellId id : scope.model().cells.ids()) highest.live_bytes += start.cells[id].value;
  for (const TimePoint& point : scope.Timeline()) {
    if (point.time_ns > selection.to_ns.value_or(UINT64_MAX)) break;
    if (point.time_ns > selection.from_ns.value_or(0) && point.live_bytes > highest.live_bytes)
      highest = point;
  }
  result.is_highest_tick = true;
  MeasureMoment(scope, result, highest.time_ns);
}

// The joint peak is never taken to be lower than a process's own, as sampling could make it.
capture::Peak MeasureStoredPeak(const Scope& scope, Measurement& result) {
  const Model& model = scope.model();
  const auto totals = TotalsByProcess(scope);
  ProcessId highest{};
  for (const ProcessId id : model.processes.ids()) {
    if (scope.Has(id) && totals[id].peak().value > totals[highest].peak().value) highest = id;
  }
  const capture::Peak joint_peak = model.PeakOf({}, scope.heap());
  const auto joint_share = [&](const Cell& cell) {
    return cell.heap != scope.heap() ||
                   model.processes[cell.process].EndedBefore(joint_peak.time_ns)
               ? Estimate{}
               : cell.at_joint_peak;
  };
  double joint = 0;
  for (const CellId id : model.cells.ids()) joint += joint_share(model.cells[id]).value;
  if (scope.selection().pids.empty() && joint >= totals[highest].peak().value) {
    FillCells(scope, result, joint_share);
    result.moment_ns = joint_peak.time_ns;
    return joint_peak;
  }
  const bool at_end = totals[highest].PeaksAtEnd();
  FillCells(scope, result, [&](const Cell& cell) {
    if (cell.process != highest) return Estimate{};
    return at_end ? cell.total.live : cell.at_process_peak;
  });
  const uint64_t end_ns = model.processes[highest].facts.end_ns();
  const capture::Peak peak = model.PeakOf(highest, scope.heap());
  result.moment_ns = peak.time_ns;
  if (at_end) result.moment_ns = end_ns != 0 ? end_ns : model.duration_ns;
  return peak;
}

double WidestInterval(const Scope& scope) {
  double interval = 0;
  for (const ProcessId id : scope.model().processes.ids()) {
    if (scope.Has(id))
      interval = std::max(interval,
                          static_cast<double>(scope.model().processes[id].facts.mean_interval()));
  }
  return interval;
}

void MeasureTime(const Scope& scope, Measurement& result) {
  const Selection& selection = scope.selection();
  const auto pick = [&](const capture::Times& times) {
    return TimeIn(scope.model(), times, result.metric);
  };
  if (!selection.from_ns && !selection.to_ns) {
    FillCells(scope, result, [&](const Cell& cell) { return pick(cell.time); });
  } else {
    scope.model().ForEachSample([&](const capture::TimeSample& sample) {
      if (scope.Has(sample.cell))
        result.cells[sample.cell] += pick(scope.model().TimesOf(Clipped(sample, selection)));
    });
  }
  for (const CellId id : scope.model().cells.ids()) result.total += {result.cells[id]};
  // Which threads took how long comes from clocks. Only where they took it is sampled.
  if (selection.focus.empty() && selection.labels.empty()) result.total.estimate.variance = 0;
}

void MeasureLocks(const Scope& scope, Measurement& result) {
  const auto times = LockTimesOf(scope, result.metric);
  for (const auto& [cell, time] : times) result.total += {result.cells[cell] = time.time};
}

void AddUp(const Scope& scope, Measurement& result) {
  const Model& model = scope.model();
  // A stored peak is valued by half of the samples, each of which weighs double.
  const bool is_peak = InfoOf(result.metric).method == MetricInfo::Method::kPeak;
  const double factor = is_peak && !result.is_highest_tick ? 2 : 1;
  const uint64_t until_ns = result.moment_ns.value_or(scope.selection().to_ns.value_or(UINT64_MAX));
  for (const ProcessId id : model.processes.ids()) {
    const capture::Process& process = model.processes[id];
    if (!scope.Has(id) || IsOfMappings(result.metric) ||
        until_ns < process.facts.sampled_since_ns() ||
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

capture::TimeSample Clipped(capture::TimeSample sample, const Selection& selection) {
  if (!selection.from_ns && !selection.to_ns) return sample;
  const auto end = static_cast<double>(sample.end_ns);
  const double start =
      std::max(end - sample.nanoseconds, static_cast<double>(selection.from_ns.value_or(0)));
  sample.end_ns =
      std::min(sample.end_ns, static_cast<int64_t>(selection.to_ns.value_or(INT64_MAX)));
  sample.nanoseconds = std::max(static_cast<double>(sample.end_ns) - start, 0.0);
  return sample;
}

Estimate TimeIn(const Model& model, const capture::Times& times, Metric metric) {
  const bool is_wall = InfoOf(metric).counter == MetricInfo::Counter::kWall;
  return is_wall && !model.start.import().has_no_unit() ? times.wall : times.cpu;
}

std::map<CellId, capture::LockTime> LockTimesOf(const Scope& scope, Metric metric) {
  const Selection& selection = scope.selection();
  std::map<CellId, capture::LockTime> times;
  if (!selection.from_ns && !selection.to_ns) {
    for (const auto& [key, time] : scope.model().lock_times) {
      if (key.second == SampleKindOf(metric) && scope.Has(key.first)) times[key.first] = time;
    }
    return times;
  }
  scope.model().ForEachSample([&](const capture::TimeSample& sample) {
    if (sample.kind == SampleKindOf(metric) && scope.Has(sample.cell))
      times[sample.cell] += capture::LockTime::Of(Clipped(sample, selection));
  });
  return times;
}

uint64_t SamplingPeriodOf(const Model& model, Metric metric) {
  if (IsOfLocks(metric)) return 0;
  return InfoOf(metric).counter == MetricInfo::Counter::kWall ? model.start.wall_period_ns()
                                                              : model.start.cpu_period_ns();
}

ValueWithError Measurement::FigureOf(const Model& model, CellId cell) const {
  const Cell& row = model.cells[cell];
  const double bytes = unseen_bytes[row.process];
  if (CountsBytes(metric) || bytes == 0) return {cells[cell], bytes};
  // In blocks, a sample weighs about as much as this cell's earlier ones did.
  const Estimate& blocks = row.total.allocations;
  return {cells[cell], blocks.value > 0 ? blocks.variance / blocks.value : 0};
}

Measurement MeasureMostMapped(const Scope& scope) {
  const Scope mappings = scope.ForMappings();
  Measurement most = Measure(mappings, Metric::kPeak);
  most.metric = Metric::kMapped;
  most.total = {{most.total.value()}};
  most.unseen_bytes = Table<ProcessId, double>(scope.model().processes.size());
  return most;
}

Measurement MeasureReplaced(const Scope& given) {
  const Scope scope = given.ForReplaced();
  const Model& model = scope.model();
  Measurement result{.metric = Metric::kLive,
                     .cells = Table<CellId, Estimate>(model.cells.size()),
                     .unseen_bytes = Table<ProcessId, double>(model.processes.size())};
  bool has_any = false;
  for (const CellId id : model.cells.ids()) has_any |= scope.Has(id);
  if (!has_any || given.heap() != capture::HeapId::kMalloc) return result;
  if (const auto moment_ns = scope.selection().to_ns) {
    MeasureMoment(scope, result, *moment_ns);
  } else {
    FillCells(scope, result, [](const Cell& cell) { return cell.total.live; });
  }
  for (const CellId id : model.cells.ids()) result.total += {result.cells[id]};
  return result;
}

Measurement Measure(const Scope& given, Metric metric) {
  const std::optional<Scope> mappings =
      IsOfMappings(metric) ? std::optional(given.ForMappings()) : std::nullopt;
  const Scope& scope = mappings ? *mappings : given;
  const Selection& selection = scope.selection();
  Measurement result{.metric = metric,
                     .cells = Table<CellId, Estimate>(scope.model().cells.size()),
                     .unseen_bytes = Table<ProcessId, double>(scope.model().processes.size())};
  if (IsTime(metric)) {
    (IsOfLocks(metric) ? MeasureLocks : MeasureTime)(scope, result);
    return result;
  }
  const MetricInfo& info = InfoOf(metric);
  const bool is_level = IsLevel(metric);
  const bool has_span = selection.to_ns || (selection.from_ns && !is_level);
  capture::Peak peak;
  if (info.method == MetricInfo::Method::kPeak) {
    if (selection.pids.size() <= 1 && !selection.SplitsProcesses())
      peak = MeasureStoredPeak(scope, result);
    if (!result.moment_ns || !scope.Has(capture::Tick{*result.moment_ns})) {
      peak = {};
      MeasureHighestTick(scope, result);
    }
  } else if (!has_span) {
    FillCells(scope, result, [&](const Cell& cell) { return Pick(cell.total, info.counter); });
  } else if (is_level) {
    MeasureMoment(scope, result, selection.to_ns.value_or(0));
  } else {
    SumTicks(scope, result, selection.from_ns.value_or(0), selection.to_ns.value_or(UINT64_MAX));
  }
  AddUp(scope, result);
  result.total.doubt = DoubtAbout(peak, result.total.value(), WidestInterval(scope));
  return result;
}

}  // namespace dowse::analysis
