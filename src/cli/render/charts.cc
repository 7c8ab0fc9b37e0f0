#include "cli/render/charts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace dowse::cli {

namespace {

uint64_t LastEnding(const analysis::Scope& scope) {
  uint64_t last_ns = 0;
  for (const capture::ProcessId id : scope.model().processes.ids()) {
    const uint64_t end_ns = scope.model().processes[id].facts.end_ns();
    if (scope.Has(id))
      last_ns = std::max(last_ns, end_ns != 0 ? end_ns : scope.model().duration_ns);
  }
  return last_ns;
}

}  // namespace

std::string Sparkline(const analysis::Scope& scope, size_t width) {
  const std::vector<analysis::TimePoint>& points = scope.Timeline();
  const auto from = static_cast<double>(scope.selection().from_ns.value_or(0));
  const auto to = static_cast<double>(
      std::min(scope.selection().to_ns.value_or(UINT64_MAX), LastEnding(scope)));
  // The highest of many noisy values would only draw the noise.
  const bool shows_spikes = scope.IsExact();
  std::vector<double> columns;
  auto point = points.begin();
  double level = 0;
  for (; point != points.end() && static_cast<double>(point->time_ns) < from; ++point)
    level = point->live_bytes;
  for (size_t i = 1; i <= width; ++i) {
    const double end = from + (to - from) * static_cast<double>(i) / static_cast<double>(width);
    double most = level;
    for (; point != points.end() && static_cast<double>(point->time_ns) <= end; ++point) {
      level = point->live_bytes;
      most = std::max(most, shows_spikes ? point->most_live_bytes : level);
    }
    columns.push_back(std::max(most, 0.0));
  }
  return Sparkline(columns);
}

std::string Sparkline(std::span<const double> columns) {
  constexpr std::array kLevels = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const double highest = std::ranges::max(columns);
  std::string line;
  for (size_t i = 0; highest > 0 && i < columns.size(); ++i)
    line += kLevels[std::lround(std::max(columns[i], 0.0) / highest * (kLevels.size() - 1))];
  return line;
}

std::string Bar(double share, size_t width) {
  std::string bar;
  for (long left = std::lround(share * static_cast<double>(width)); left > 0; --left) bar += "█";
  return bar;
}

}  // namespace dowse::cli
