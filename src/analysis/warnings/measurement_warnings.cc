#include "analysis/warnings/measurement_warnings.h"

#include <string>

#include "analysis/warnings/missing_symbols.h"
#include "base/short_names.h"
#include "base/units.h"

namespace dowse::analysis {
namespace {

using Kind = Warning::Kind;

void WarnOfLateMoment(const Scope& scope, Metric metric, std::vector<Warning>& warnings) {
  const auto moment_ns = scope.selection().to_ns;
  if (!moment_ns || !IsLevel(metric)) return;
  for (const capture::ProcessId id : scope.model().processes.ids()) {
    if (scope.Has(id) && !scope.model().processes[id].EndedBefore(*moment_ns)) return;
  }
  warnings.push_back(
      {Kind::kDetail,
       fmt::format("Every process had ended before {}, so nothing is held then. Give "
                   "no moment to see what each held at its end.",
                   FormatDuration(*moment_ns))});
}

std::string Share(double part, double whole) {
  return part < whole / 1000 ? "Under 0.1%" : fmt::format("{:.1f}%", 100 * part / whole);
}

std::string NoteOnWrappers(const std::vector<std::string>& wrappers) {
  constexpr size_t kMostNamed = 4;
  std::string names;
  for (size_t i = 0; i < std::min(wrappers.size(), kMostNamed); ++i)
    names += (i != 0 ? ", " : "") + PlainFunctionName(wrappers[i]);
  if (wrappers.size() > kMostNamed)
    names += fmt::format(" and {} more", wrappers.size() - kMostNamed);
  return fmt::format(
      "Passed over for allocating on behalf of callers: {}. --keep REGEX undoes that.", names);
}

}  // namespace

void WarnOfMeasurement(const Scope& scope, const Measurement& measurement, const Gaps& gaps,
                       std::vector<Warning>& warnings) {
  WarnOfLateMoment(scope, measurement.metric, warnings);
  const double total = measurement.total.value();
  if (gaps.cut >= 0.5) {
    warnings.push_back(
        {Kind::kDetail,
         fmt::format(
             "{} of the total has a stack that is cut short; the stack's first frame says why.",
             Share(gaps.cut, total))});
  }
  if (measurement.metric == Metric::kCpu && scope.model().supplied_samples != 0 &&
      scope.model().cpu_samples != 0) {
    warnings.push_back(
        {Kind::kDetail,
         "The program's own samples are added to dowse's, so some time may count twice."});
  }
  if (gaps.unsampled > total / 20) {
    warnings.push_back(
        {Kind::kDetail,
         fmt::format("{} of the time is not sampled. Threads that end within a few milliseconds, "
                     "or that block signals by raw system calls, are missed.",
                     Share(gaps.unsampled, total))});
  }
  if (!IsTime(measurement.metric) && measurement.total.Error() > total) {
    warnings.push_back({Kind::kDetail,
                        "The sampling was too coarse to pin this figure down. Record with a narrow "
                        "--interval, or --exact."});
  }
  if (gaps.unnamed > total / 100) {
    warnings.push_back(
        {Kind::kDetail, fmt::format("{} of the total is at sites without symbols, chiefly in {}",
                                    Share(gaps.unnamed, total),
                                    HowToGetSymbols(scope.model().modules[gaps.most_unnamed]))});
  }
  if (!gaps.wrappers.empty()) warnings.push_back({Kind::kDetail, NoteOnWrappers(gaps.wrappers)});
  if (measurement.is_highest_tick) {
    warnings.push_back(
        {Kind::kDetail,
         "No exact peak is stored for this selection, so this is its highest tick. A brief spike "
         "between ticks is missed, and with sampling the figure leans high."});
  }
}

}  // namespace dowse::analysis
