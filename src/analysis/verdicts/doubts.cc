#include "analysis/verdicts/doubts.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace dowse::analysis {
namespace {

// The mean over time.
capture::Estimate MeanLevel(std::span<const Level> series, Span span) {
  constexpr uint64_t kPoints = 32;
  capture::Estimate sum;
  for (uint64_t i = 0; i < kPoints; ++i)
    sum += LevelAt(series, span.to_ns - span.length() / kPoints * i).live;
  return {sum.value / kPoints, sum.variance / kPoints};
}

// A site that keeps replacing its blocks gets new samples all the time, so its mean level is known
// much better than its level at any one moment.
ValueWithError RiseOfMean(std::span<const Level> series, Span span) {
  const Level first = LevelAt(series, span.from_ns);
  const Level last = LevelAt(series, span.to_ns);
  const ValueWithError plain = RiseBetween(first, last);
  const uint64_t middle_ns = span.from_ns + span.length() / 2;
  const capture::Estimate early = MeanLevel(series, {span.from_ns, middle_ns});
  const capture::Estimate late = MeanLevel(series, {middle_ns, span.to_ns});
  const double freed = last.allocated - first.allocated - plain.estimate.value;
  const double turnovers = std::min(freed / std::max({early.value, late.value, 1.0}), 128.0);
  if (turnovers <= 16) return plain;
  return {{2 * (late.value - early.value), (early.variance + late.variance) * 16 / turnovers}};
}

double ChangeIn(std::span<const Level> series, Span span) {
  return LevelAt(series, span.to_ns).live.value - LevelAt(series, span.from_ns).live.value;
}

// Old memory that a site only freed could be anybody's. A single event does not count.
double SteadyLossIn(const SiteHistory& history, Span span) {
  if (history.held.back().allocated > 0) return 0;
  const uint64_t middle_ns = span.from_ns + span.length() / 2;
  const double loss = -3 * std::max(ChangeIn(history.held, {span.from_ns, middle_ns}),
                                    ChangeIn(history.held, {middle_ns, span.to_ns}));
  const ValueWithError noise{{0, LevelAt(history.held, span.to_ns).live.variance}};
  return std::max(std::min(loss, ChangeIn(history.replaced, span)) - noise.Error(), 0.0);
}

bool HaveOneSize(const SiteHistory& one, const SiteHistory& other) {
  const auto block_bytes = [](const SiteHistory& of) {
    return of.replaced.back().live.value / of.replaced_blocks;
  };
  return one.replaced_blocks > 0 && other.replaced_blocks > 0 &&
         std::abs(std::log(block_bytes(one) / block_bytes(other))) < 0.25;
}

// The old blocks of one size are shared out by lot if nothing tells their sites apart, and each
// then seems to replace the same share of what it takes.
bool MayBeConfused(const SiteHistory& one, const SiteHistory& other, Span span) {
  const auto share = [&](const SiteHistory& of) {
    const double replaced = ChangeIn(of.replaced, span);
    return replaced / std::max({replaced + ChangeIn(of.held, span), replaced, 1.0});
  };
  return HaveOneSize(one, other) && share(one) >= share(other) / 2;
}

// Many more old blocks of its size were freed than it took. So they may have nothing to do with it,
// and only happen to cancel its rise.
bool HasFreesToSpare(const Trend& trend, std::span<Trend* const> replacers) {
  const SiteHistory& own = *trend.history;
  const double replaced = ChangeIn(own.replaced, trend.life);
  return replaced > 0 && own.held.back().allocated > 0 &&
         std::ranges::any_of(replacers, [&](const Trend* other) {
           return HaveOneSize(own, *other->history) &&
                  SteadyLossIn(*other->history, trend.life) > replaced / 5;
         });
}

void Unsettle(Trend& trend, Span span) {
  trend.doubt = {Doubt::Kind::kOldMemory, std::max(ChangeIn(trend.history->held, span), 0.0), span};
  trend.growth.reset();
}

void DoubtByOldFrees(std::span<Trend> trends) {
  // An old block's usable size is known, but not how much of that was requested.
  constexpr double kLeeway = 0.1;
  std::vector<Trend*> replacers;
  for (Trend& trend : trends) {
    if (!trend.history->replaced.empty()) replacers.push_back(&trend);
  }
  for (Trend& trend : trends) {
    if (!trend.growth && HasFreesToSpare(trend, replacers)) {
      Unsettle(trend, trend.life);
      continue;
    }
    if (!trend.growth) {
      // The two estimates are too rough for its shape to show, but not for its rise.
      const Series& held = trend.history->held;
      const ValueWithError rise =
          RiseBetween(LevelAt(held, trend.life.from_ns), LevelAt(held, trend.life.to_ns));
      const double replaced = ChangeIn(trend.history->replaced, trend.life);
      if (replaced > rise.value() / 4 &&
          rise.value() > std::max(kErrorBars * rise.Error(), kLeeway * replaced))
        Unsettle(trend, trend.life);
      continue;
    }
    const Span span = trend.growth->span;
    double contested = kLeeway * ChangeIn(trend.history->replaced, span);
    std::vector<Trend*> confused{&trend};
    for (Trend* other : replacers) {
      if (other == &trend) continue;
      if (!MayBeConfused(*trend.history, *other->history, span)) {
        contested += SteadyLossIn(*other->history, span);
        continue;
      }
      const double replaced = ChangeIn(other->history->replaced, span);
      contested += replaced;
      if (!other->growth && replaced > trend.growth->rise.value() / 4) confused.push_back(other);
    }
    if (trend.growth->rise.value() > (1 + kLeeway) * contested) continue;
    for (Trend* one : confused) Unsettle(*one, span);
  }
}

// Without those frees, the process's RSS is all there is to go by.
void DoubtByRss(const capture::Model& model, capture::ProcessId process, std::span<Trend> trends) {
  constexpr double kLeastBytes = 2 << 20;
  const capture::proto::Process& facts = model.processes[process].facts;
  Series rss;
  for (const capture::proto::Resident& row : model.residents) {
    if (row.process() == facts.id())
      rss.push_back({row.time_ns(), {static_cast<double>(row.bytes())}});
  }
  auto old_bytes = static_cast<double>(facts.held_bytes());
  if (!facts.was_running() && !rss.empty()) old_bytes = rss[0].live.value;
  if (!rss.empty()) rss[0].time_ns = 0;
  std::vector<const Series*> growing;
  for (const Trend& trend : trends) {
    if (trend.growth) growing.push_back(&trend.history->held);
  }
  for (Trend& trend : trends) {
    if (!trend.growth) continue;
    const Span span = trend.growth->span;
    double rise = 0;
    for (const Series* series : growing) rise += ChangeIn(*series, span);
    const double contested = std::min(old_bytes, rise - ChangeIn(rss, span));
    if (contested >= std::max({kLeastBytes, rise / 4, 0.8 * trend.growth->rise.value()}))
      Unsettle(trend, span);
  }
}

}  // namespace

std::optional<Doubt> DoubtAboutSamples(const SiteHistory& history, Span life, double interval) {
  if (interval < 1 || life.length() < kShortestGrowth) return std::nullopt;
  const Span span{life.from_ns + life.length() / 4, life.to_ns};
  ValueWithError rise = RiseOfMean(history.held, span);
  rise.unseen_weight = interval;
  // Little could be hiding, or the rise is so well known that its shape has decided.
  const double held = MeanLevel(history.held, span).value + MeanLevel(history.replaced, span).value;
  if (rise.value() + rise.Error() < held / 2 || rise.Error() < rise.value() / 5)
    return std::nullopt;
  const double shortfall =
      std::max(kEnoughSamples * interval / std::max(rise.value(), interval), 2.0);
  return Doubt{
      Doubt::Kind::kFewSamples, rise.value(), span,
      std::exp2(std::floor(std::log2(interval / shortfall))),
      static_cast<uint64_t>(std::min(static_cast<double>(life.length()) * shortfall, 9e18))};
}

void DoubtWhatMayReplace(const capture::Model& model, capture::ProcessId process,
                         std::span<Trend> trends) {
  const capture::proto::Process& facts = model.processes[process].facts;
  DoubtByOldFrees(trends);
  // An export leaves those frees out.
  const bool has_frees = facts.counts_replaced() && !model.start.has_import();
  if (!has_frees && (facts.was_running() || facts.was_forked()) &&
      std::ranges::any_of(trends, [](const Trend& trend) { return trend.growth.has_value(); }))
    DoubtByRss(model, process, trends);
}

}  // namespace dowse::analysis
