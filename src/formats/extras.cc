#include "formats/extras.h"

#include <cmath>

namespace dowse::formats {
namespace {

using analysis::Metric;

double Sane(double number, double limit) { return std::abs(number) < limit ? number : 0; }

capture::Estimate Load(const extras::Estimate& stored) {
  return {Sane(stored.value(), 2e19), Sane(stored.variance(), 1e26)};
}

}  // namespace

uint64_t StampOf(const capture::Model& model, int64_t time_ns) {
  const auto start = static_cast<int64_t>(
      std::clamp<uint64_t>(model.start.monotonic_ns(), 1'000'000'000, kLatestTime));
  return std::max<int64_t>(start + std::clamp(time_ns, -kLatestTime, kLatestTime), 1);
}

bool KeepsPeaks(const analysis::Scope& scope) {
  const analysis::Selection& selection = scope.selection();
  return analysis::Holds(scope.model(), Metric::kPeak) && !selection.from_ns && !selection.to_ns &&
         !selection.SplitsProcesses() && selection.pids.size() <= 1;
}

extras::Recording DescribeRecording(const analysis::Profile& profile,
                                    std::optional<Metric> time_metric) {
  const capture::Model& model = profile.model();
  const analysis::Scope& scope = profile.scope;
  extras::Recording recording;
  capture::proto::Start& start = *recording.mutable_start() = model.start;
  start.clear_watches_locks();
  if (time_metric != Metric::kWall) start.clear_wall_period_ns();
  if (time_metric != Metric::kCpu) start.clear_cpu_period_ns();
  start.set_monotonic_ns(StampOf(model, 0));
  for (const analysis::Warning& warning : profile.warnings) {
    if (warning.kind == analysis::Warning::Kind::kFigures)
      start.mutable_import()->add_warnings(warning.text);
  }
  const Metric metric = profile.measurement.metric;
  capture::proto::Import& about = *start.mutable_import();
  if (about.has_no_unit() && !analysis::IsTime(metric)) {
    // The user has said what the numbers are.
    about.set_has_no_unit(false);
    about.set_lacks_peak(metric != Metric::kPeak);
    about.set_lacks_live(metric != Metric::kLive);
    about.set_lacks_allocated(metric != Metric::kAllocated);
    about.set_lacks_allocations(metric != Metric::kAllocations);
    about.set_lacks_temporary(metric != Metric::kTemporary);
  } else if (analysis::Holds(model, Metric::kPeak) && !KeepsPeaks(scope)) {
    about.add_notes("This is a selection from a capture, so its peak is only approximate.");
  }
  *recording.mutable_end() = model.end;
  recording.mutable_end()->set_time_ns(model.duration_ns);
  recording.set_is_incomplete(model.integrity != capture::Integrity::kComplete);
  Table<capture::ProcessId, uint32_t> numbers = ProcessNumbers(scope);
  for (const capture::ProcessId id : model.processes.ids()) {
    if (numbers[id] == 0) continue;
    capture::proto::Process& facts = *recording.add_processes() = model.processes[id].facts;
    facts.set_id(numbers[id]);
    facts.set_parent(numbers[capture::ProcessId{facts.parent()}]);
  }
  for (const capture::ThreadId id : model.threads.ids()) {
    const uint32_t process = numbers[capture::ProcessId{model.threads[id].process()}];
    if (process != 0) (*recording.add_threads() = model.threads[id]).set_process(process);
  }
  for (const auto& [key, peak] : model.peaks) {
    const bool is_joint = key.first == capture::ProcessId{};
    if (!KeepsPeaks(scope) || about.has_no_unit() || !HoldsBlocks(key.second) ||
        (is_joint ? !scope.selection().pids.empty() : numbers[key.first] == 0))
      continue;
    capture::proto::Peak& row = *recording.add_peaks();
    row.set_process(numbers[key.first]);
    row.set_heap(IndexOf(key.second));
    row.set_time_ns(peak.time_ns);
    row.set_rival_bytes(peak.rival_bytes);
    row.set_highest_bytes(peak.highest_bytes);
    row.set_was_spike(peak.was_spike);
  }
  for (const capture::HeapId id : model.heaps.ids()) recording.add_heaps(model.heaps[id]);
  recording.mutable_dumps()->Add(model.dumps.begin(), model.dumps.end());
  return recording;
}

Table<capture::ProcessId, uint32_t> ProcessNumbers(const analysis::Scope& scope) {
  Table<capture::ProcessId, uint32_t> numbers;
  uint32_t count = 0;
  for (const capture::ProcessId id : scope.model().processes.ids())
    numbers.Add(scope.Has(id) ? ++count : 0);
  return numbers;
}

Table<capture::ThreadId, uint32_t> ThreadNumbers(const analysis::Scope& scope) {
  const auto& threads = scope.model().threads;
  Table<capture::ThreadId, uint32_t> numbers;
  uint32_t count = 0;
  for (const capture::ThreadId id : threads.ids())
    numbers.Add(scope.Has(capture::ProcessId{threads[id].process()}) ? ++count : 0);
  return numbers;
}

void Store(const CellTotals& totals, extras::Totals& stored) {
  const auto store = [&](const capture::Estimate& estimate,
                         extras::Estimate* (extras::Totals::*field)()) {
    if (estimate == capture::Estimate{}) return;
    (stored.*field)()->set_value(estimate.value);
    (stored.*field)()->set_variance(estimate.variance);
  };
  store(totals.counters.allocated, &extras::Totals::mutable_allocated);
  store(totals.counters.allocations, &extras::Totals::mutable_allocations);
  store(totals.counters.live, &extras::Totals::mutable_live);
  store(totals.counters.temporary, &extras::Totals::mutable_temporary);
  store(totals.at_process_peak, &extras::Totals::mutable_at_process_peak);
  store(totals.at_joint_peak, &extras::Totals::mutable_at_joint_peak);
  stored.set_live_blocks(totals.counters.live_blocks);
}

CellTotals Load(const extras::Totals& stored) {
  return {{Load(stored.allocated()), Load(stored.allocations()), Load(stored.live()),
           Load(stored.temporary()), Sane(stored.live_blocks(), 2e19)},
          Load(stored.at_process_peak()),
          Load(stored.at_joint_peak())};
}

}  // namespace dowse::formats
