#include "analysis/verdicts/site_histories.h"

#include <algorithm>
#include <span>

#include "analysis/measurement/process_totals.h"

namespace dowse::analysis {
namespace {

using capture::CellId;
using capture::ProcessId;

// Divides one process's life into steps, which are finer in the selected span.
struct Steps {
  static constexpr uint64_t kCount = 256;

  uint64_t StartOfStepAt(uint64_t time_ns) const {
    const bool is_judged = time_ns > judged.from_ns && time_ns <= judged.to_ns;
    const uint64_t from_ns = is_judged                ? judged.from_ns + 1
                             : time_ns > judged.to_ns ? judged.to_ns + 1
                                                      : 0;
    return time_ns - (time_ns - from_ns) % ((is_judged ? judged : life).length() / kCount + 1);
  }

  Span life;
  Span judged;
};

// The last level is complete, so the step that it is in can now be thinned.
void Thin(Series& series, const Steps& steps) {
  constexpr ptrdiff_t kKept = 3;
  if (std::ssize(series) <= kKept ||
      series.end()[-kKept - 1].time_ns < steps.StartOfStepAt(series.back().time_ns))
    return;
  const auto first = series.end() - kKept - 1;
  const auto [lowest, highest] = std::ranges::minmax_element(
      first, series.end(), {}, [](const Level& level) { return level.live.value; });
  auto spare = first;
  while (spare == lowest || spare == highest) ++spare;
  series.erase(spare);
}

void Append(Series& series, const Steps& steps, uint64_t time_ns, const capture::Estimate& live,
            double allocated) {
  if (series.empty() || series.back().time_ns != time_ns) {
    Thin(series, steps);
    series.emplace_back(series.empty() ? Level{} : series.back()).time_ns = time_ns;
  }
  series.back().live += live;
  series.back().allocated += allocated;
}

Table<ProcessId, Steps> StepsIn(const Scope& scope) {
  const capture::Model& model = scope.model();
  Table<ProcessId, Steps> steps;
  for (const ProcessId id : model.processes.ids()) {
    const uint64_t end_ns = EndOf(model, id);
    const Span life{std::min(model.processes[id].facts.start_ns(), end_ns), end_ns};
    const uint64_t from_ns =
        std::clamp(scope.selection().from_ns.value_or(0), life.from_ns, end_ns);
    steps.Add(
        {life, {from_ns, std::clamp(scope.selection().to_ns.value_or(end_ns), from_ns, end_ns)}});
  }
  return steps;
}

// Automatic sampling narrows again after a burst, which the mean over all bytes does not show.
double IntervalOf(const capture::Model& model, ProcessId process,
                  const capture::Estimate& allocated) {
  constexpr double kNotablyNarrower = 16;
  const auto mean = static_cast<double>(model.processes[process].facts.mean_interval());
  if (!model.start.auto_interval()) return mean;
  const double late = allocated.value > 0 ? allocated.variance / allocated.value : 0;
  return late < mean / kNotablyNarrower ? late : mean;
}

}  // namespace

Histories FollowSites(const Scope& scope, const Table<CellId, uint32_t>& sites) {
  const capture::Model& model = scope.model();
  const Table<ProcessId, Steps> steps = StepsIn(scope);
  Histories all{.by_process = Table<ProcessId, Series>(model.processes.size()),
                .gains = Table<capture::StackId, double>(model.stacks.size())};
  Table<CellId, SiteHistory*> histories(model.cells.size());
  for (const CellId id : model.cells.ids()) {
    if (sites[id] != kNoSite) histories[id] = &all.by_site[{sites[id], model.cells[id].process}];
  }
  Table<ProcessId, capture::Estimate> allocated(model.processes.size());
  Table<capture::StackId, double> last_gains(model.stacks.size());
  const auto take = [&](uint64_t tick_ns, const capture::Change& change) {
    const capture::Cell& cell = model.cells[change.cell];
    const capture::Counters& counters = change.counters;
    const Steps& own = steps[cell.process];
    const uint64_t time_ns = std::min(tick_ns, own.life.to_ns);
    const uint64_t eighth_ns = own.judged.length() / 8;
    const bool is_judged = time_ns <= own.judged.to_ns;
    const bool is_replaced = cell.heap == capture::HeapId::kReplaced;
    if (cell.heap == scope.heap()) {
      Append(all.by_process[cell.process], own, time_ns, counters.live, counters.allocated.value);
      if (is_judged && time_ns > own.judged.from_ns + eighth_ns)
        allocated[cell.process] += counters.allocated;
    }
    SiteHistory* history = histories[change.cell];
    if (history == nullptr) return;
    const capture::Estimate net{is_replaced ? -counters.live.value : counters.live.value,
                                counters.live.variance};
    Append(history->held, own, time_ns, net, is_replaced ? 0 : counters.allocated.value);
    if (is_replaced) {
      Append(history->replaced, own, time_ns, counters.live, 0);
      history->replaced_blocks += counters.live_blocks;
    }
    if (is_judged && time_ns > own.judged.from_ns + 3 * eighth_ns)
      (time_ns > own.judged.to_ns - eighth_ns ? last_gains : all.gains)[cell.stack] += net.value;
  };
  if (!all.by_site.empty()) {
    model.ForEachTick([&](const capture::Tick& tick, auto changes) {
      for (const capture::Change& change : changes) take(tick.time_ns, change);
    });
  }
  // What is given back at the very end is probably a shutdown.
  for (const capture::StackId id : all.gains.ids()) all.gains[id] += std::max(last_gains[id], 0.0);
  for (const ProcessId id : model.processes.ids())
    all.intervals.Add(IntervalOf(model, id, allocated[id]));
  return all;
}

}  // namespace dowse::analysis
