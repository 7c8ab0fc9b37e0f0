#include "analysis/verdicts/growth.h"

#include <algorithm>
#include <array>
#include <vector>

namespace dowse::analysis {
namespace {

constexpr double kLeastRiseBytes = 1024;
constexpr ptrdiff_t kFewestRises = 5;

auto After(std::span<const Level> series, uint64_t time_ns) {
  return std::ranges::upper_bound(series, time_ns, {}, &Level::time_ns);
}

// The points at which the floor rises, and the deepest fall that the level itself had.
struct Floor {
  Floor(std::span<const Level> series, Span life) {
    std::vector<Level> levels{LevelAt(series, life.from_ns)};
    levels[0].time_ns = life.from_ns;
    levels.insert(levels.end(), After(series, life.from_ns), After(series, life.to_ns));
    double highest = levels[0].live.value;
    for (const Level& level : levels) {
      // What start-up uses and gives back says nothing of the rest.
      const bool is_starting = level.time_ns < life.from_ns + life.length() / 8;
      highest = is_starting ? level.live.value : std::max(highest, level.live.value);
      deepest_fall = std::max(deepest_fall, highest - level.live.value);
      Level step = level;
      for (; !steps.empty() && steps.back().live.value >= level.live.value; steps.pop_back())
        step.time_ns = steps.back().time_ns;
      steps.push_back(step);
    }
  }

  std::optional<Growth> RiseIn(Span span) const {
    const ValueWithError rise = RiseBetween(LevelAt(steps, span.from_ns), steps.back());
    if (rise.value() < std::max({kLeastRiseBytes, 2 * deepest_fall, kErrorBars * rise.Error()}) ||
        std::span<const Level>(steps).end() - After(steps, span.from_ns) < kFewestRises)
      return std::nullopt;
    return Growth{span, rise};
  }

  // `least_pace` is how much of the first half's rise the second half must have.
  std::optional<Growth> SteadyRiseIn(Span span, double least_pace) const {
    std::array<double, 4> gains{};
    const auto at = [&](uint64_t quarter) {
      return LevelAt(steps, span.to_ns - span.length() / 4 * (4 - quarter)).live.value;
    };
    for (size_t i = 0; i < gains.size(); ++i) gains[i] = at(i + 1) - at(i);
    const double middle = (gains[1] + gains[2]) / 2;
    const bool is_steady = std::ranges::min(gains) > 0 && gains[3] >= 0.4 * middle &&
                           gains[2] + gains[3] >= least_pace * (gains[0] + gains[1]) &&
                           std::ranges::max(gains) <= 0.75 * (at(4) - at(0));
    return is_steady ? RiseIn(span) : std::nullopt;
  }

  // Each of the last steps is large and took longer, and the next is not yet overdue.
  std::optional<Growth> DoublingIn(Span life) const {
    constexpr size_t kSteps = 4;
    if (steps.size() <= kSteps) return std::nullopt;
    const auto last = std::span(steps).last(kSteps);
    const auto gap = [&](size_t i) {
      return static_cast<double>(last[i].time_ns - last[i - 1].time_ns);
    };
    for (size_t i = 1; i < kSteps; ++i) {
      if (last[i].live.value < 1.4 * last[i - 1].live.value || (i > 1 && gap(i) < 1.2 * gap(i - 1)))
        return std::nullopt;
    }
    const double pace = std::min(last[3].live.value / last[2].live.value, 2.0);
    if (static_cast<double>(life.to_ns - last[3].time_ns) > 1.1 * pace * gap(3))
      return std::nullopt;
    auto growth = RiseIn(life);
    if (growth) growth->is_doubling = true;
    return growth;
  }

  std::vector<Level> steps;
  double deepest_fall = 0;
};

}  // namespace

Level LevelAt(std::span<const Level> series, uint64_t time_ns) {
  const auto after = After(series, time_ns);
  return after != series.begin() ? after[-1] : Level{};
}

ValueWithError RiseBetween(const Level& first, const Level& last) {
  const double rise = last.live.value - first.live.value;
  double variance = first.live.variance + last.live.variance;
  // An import may not say what was allocated, and then this comes out below zero.
  if (const double freed = last.allocated - first.allocated - rise;
      freed > -0.5 && first.live.value > 0) {
    const double gone = freed * first.live.variance / first.live.value;
    variance = std::min(variance, std::abs(last.live.variance - first.live.variance) + 2 * gone);
  }
  return {{rise, variance}};
}

uint64_t EndOfWork(std::span<const Level> series, Span life) {
  const uint64_t earliest_ns = life.to_ns - life.length() / 5 * 2;
  const Level last = LevelAt(series, life.to_ns);
  uint64_t end_ns = life.to_ns;
  double given_back = 0;
  for (auto point = After(series, life.to_ns); point - series.begin() > 1; --point) {
    const Level& before = point[-2];
    const double held = before.live.value - last.live.value;
    if (point[-1].time_ns <= earliest_ns) break;
    // The tick in which the shutdown began may also hold the last of the work.
    const bool is_winding_down = last.allocated - point[-1].allocated <= held / 10;
    if (held <= 1.02 * given_back || !is_winding_down) continue;
    given_back = held;
    end_ns = point[-1].time_ns - 1;
  }
  return end_ns;
}

uint64_t StartOfIdleness(std::span<const Level> series, Span life) {
  const double last = LevelAt(series, life.to_ns).allocated;
  const double work = last - LevelAt(series, life.from_ns + life.length() / 8).allocated;
  const auto idle = std::ranges::lower_bound(series, last - work / 200, {}, &Level::allocated);
  return idle != series.end() && idle->time_ns >= life.to_ns - life.length() / 3
             ? std::min(idle->time_ns, life.to_ns)
             : life.to_ns;
}

std::optional<Growth> RiseIn(std::span<const Level> series, Span life) {
  if (life.length() < kShortestGrowth) return std::nullopt;
  const Floor floor(series, life);
  const Level first = LevelAt(floor.steps, life.from_ns + life.length() / 8);
  const Level& last = floor.steps.back();
  const ValueWithError rise = RiseBetween(first, last);
  if (floor.steps.size() < 4 ||
      rise.value() < std::max({first.live.value, floor.deepest_fall, kLeastRiseBytes}))
    return std::nullopt;
  return Growth{{life.from_ns, last.time_ns}, rise};
}

std::optional<Growth> GrowthIn(std::span<const Level> series, Span life) {
  if (life.to_ns < life.from_ns + kShortestGrowth || std::ssize(series) < kFewestRises)
    return std::nullopt;
  const Floor floor(series, life);
  const auto last = [&](uint64_t eighths) {
    return Span{life.to_ns - life.length() / 8 * eighths, life.to_ns};
  };
  // Close up, any curve looks straight. So a shorter window must be steadier, or hold most of it.
  if (auto growth = floor.SteadyRiseIn(last(7), 0.6)) return growth;
  if (auto growth = floor.SteadyRiseIn(last(4), 0.75)) return growth;
  if (auto growth = floor.SteadyRiseIn(last(2), 0.6);
      growth && growth->rise.value() >= floor.steps.back().live.value / 4)
    return growth;
  return floor.DoublingIn(life);
}

}  // namespace dowse::analysis
