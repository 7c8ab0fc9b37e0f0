#include "formats/even_samples.h"

#include <algorithm>

#include "formats/heap_history.h"

namespace dowse::formats {

using analysis::Metric;

std::optional<Metric> TimeMetricOf(const analysis::Scope& scope) {
  const Metric metric =
      analysis::IsTime(scope.selection().metric) ? scope.selection().metric : Metric::kCpu;
  return scope.Knows(metric) ? std::optional(metric) : std::nullopt;
}

double EvenPeriodOf(const capture::Model& model, const analysis::Measurement& time) {
  constexpr double kMostAddedSamples = 1e6;
  const auto samples = static_cast<double>(model.cpu_samples + model.supplied_samples);
  auto period_ns = static_cast<double>(model.start.cpu_period_ns());
  if (samples != 0) period_ns = (model.sampled_cpu_ns + model.supplied_cpu_ns) / samples;
  if (time.metric == Metric::kWall) period_ns = static_cast<double>(model.start.wall_period_ns());
  const double shortest_ns =
      std::max({period_ns / 4, time.total.value() / (2 * samples + kMostAddedSamples), 1.0});
  // Every stack gets a whole sample, which would make many rare ones look larger than they are.
  const auto excess_ns = [&] {
    double excess = 0;
    for (const capture::CellId id : model.cells.ids())
      excess += static_cast<double>(EvenCountOf(time.cells[id].value, period_ns)) * period_ns -
                time.cells[id].value;
    return excess;
  };
  while (period_ns > shortest_ns && excess_ns() > time.total.value() / 25) period_ns /= 2;
  return std::max(period_ns, shortest_ns);
}

uint64_t EvenCountOf(double nanoseconds, double period_ns) {
  return nanoseconds < 0.5 ? 0 : std::max<uint64_t>(Rounded(nanoseconds / period_ns), 1);
}

std::vector<EvenSample> EvenSamplesOf(const analysis::Scope& scope,
                                      const analysis::Measurement& time) {
  struct Progress {
    double seen_ns = 0;
    uint64_t dealt = 0;
    uint64_t dealt_ns = 0;
  };
  const capture::Model& model = scope.model();
  const double period_ns = EvenPeriodOf(model, time);
  Table<capture::CellId, Progress> progress(model.cells.size());
  std::vector<EvenSample> even;
  model.ForEachSample([&](const capture::TimeSample& stored) {
    const capture::TimeSample sample = analysis::Clipped(stored, scope.selection());
    const double length_ns = analysis::TimeIn(model, model.TimesOf(sample), time.metric).value;
    const double total_ns = time.cells[sample.cell].value;
    const uint64_t count = EvenCountOf(total_ns, period_ns);
    if (length_ns <= 0 || count == 0) return;
    Progress& cell = progress[sample.cell];
    cell.seen_ns += length_ns;
    const double share_ns = total_ns / static_cast<double>(count);
    // Each is due in the middle of its share.
    while (cell.dealt < count &&
           (static_cast<double>(cell.dealt) + 0.5) * share_ns <= cell.seen_ns) {
      const double until_ns = static_cast<double>(++cell.dealt) * share_ns;
      const uint64_t whole_ns = Rounded(cell.dealt == count ? total_ns : until_ns);
      const double early_ns = std::max(cell.seen_ns - until_ns, 0.0);
      even.push_back({Rounded(static_cast<double>(sample.end_ns) - early_ns),
                      whole_ns - std::exchange(cell.dealt_ns, whole_ns), sample.cell});
    }
  });
  std::ranges::stable_sort(even, {}, &EvenSample::time_ns);
  return even;
}

}  // namespace dowse::formats
