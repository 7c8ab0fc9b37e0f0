#include "collector/locks/blame.h"

#include <algorithm>
#include <map>
#include <utility>

namespace dowse::collector {
namespace {

using Share = Blame::Share;

constexpr size_t kRecordsPerHalf = 32768;
constexpr size_t kMostShares = 8;

// Waits that span the same point are sampled together, so their errors add up. `sum` has the
// others.
double AddedVariance(double& sum, double amount) {
  const double before = std::exchange(sum, sum + amount);
  return sum * sum - before * before;
}

// Joins each holder's shares. Past a few holders, evenly spaced points of the wait choose them.
std::vector<Share> Fewer(const std::vector<Share>& shares, double ticks, uint64_t seed) {
  std::map<std::optional<CellKey>, Share> by_holder;
  double whole = 0;
  for (const Share& share : shares) {
    Share& sum = by_holder.try_emplace(share.holder, Share{share.holder, 0}).first->second;
    sum.part += share.part;
    sum.variance += share.variance;
    whole += share.part;
  }
  std::vector<Share> fewer;
  const double step = whole / kMostShares;
  double next = step * static_cast<double>(seed * 0x9e3779b97f4a7c15 >> 44U) / (1U << 20U);
  double passed = 0;
  for (auto [holder, share] : by_holder) {
    passed += share.part;
    if (by_holder.size() > kMostShares) {
      for (share.part = 0; next < passed; next += step) share.part += step;
      share.variance += step * ticks * step * ticks;
    }
    if (share.part > 0) fewer.push_back(share);
  }
  return fewer;
}

}  // namespace

void Blame::AddRelease(const wire::LockMoment& moment, const CellKey& holder) {
  ForgetOlderHalf(moment.time);
  std::vector<Release>& releases = locks_[moment.lock].releases;
  // Readers release side by side.
  const uint64_t time = std::max(moment.time, releases.empty() ? 0 : releases.back().time);
  releases.push_back({time, moment.point + moment.period / 2, moment.period, holder});
  ++kept_;
}

void Blame::ForgetOlderHalf(uint64_t now) {
  if (++added_ < kRecordsPerHalf) return;
  absl::erase_if(locks_, [this](auto& entry) {
    kept_ -= std::erase_if(entry.second.releases,
                           [this](const Release& release) { return release.time < halved_at_; });
    return entry.second.releases.empty();
  });
  added_ = 0;
  halved_at_ = now;
}

Blame::Division Blame::Divide(uint64_t start, const wire::LockMoment& end, bool is_held_still) {
  ForgetOlderHalf(end.time);
  History& history = locks_[end.lock];
  const auto length = static_cast<double>(end.time - start);
  const auto period = static_cast<double>(end.period);
  const bool is_brief = length < period;
  Division division{std::max(length, period), 0};
  if (std::exchange(history.last_point, end.point) != end.point) history.sampled = 0;
  if (is_brief) division.variance = AddedVariance(history.sampled, period) * (1 - length / period);

  auto release =
      std::ranges::lower_bound(history.releases, is_brief ? end.point : start, {}, &Release::time);
  uint64_t reached = start;
  for (; release != history.releases.end() && reached < end.time; ++release) {
    const uint64_t until = is_brief || release->time >= end.time
                               ? end.time
                               : std::clamp(release->until, reached, end.time);
    const double part = static_cast<double>(until - std::exchange(reached, until)) / length;
    const double doubt = std::min(part * division.ticks, static_cast<double>(release->period));
    if (part > 0)
      division.shares.push_back({release->holder, part, AddedVariance(release->sampled, doubt)});
  }
  const double rest = static_cast<double>(end.time - reached) / length;
  const bool is_rest_known = !is_held_still && !history.releases.empty();
  if (rest > 0 && is_rest_known)
    division.shares.push_back({history.releases.back().holder, rest, division.variance});
  division.shares = Fewer(division.shares, division.ticks, end.time);
  if (rest > 0 && !is_rest_known)
    division.shares.push_back({std::nullopt, rest, division.variance});
  return division;
}

void Blame::ChangeHolders(const std::function<CellKey(const CellKey&)>& change) {
  // A quiet process must not keep its stacks for ever.
  added_ = kRecordsPerHalf;
  uint64_t latest = 0;
  for (const auto& [lock, history] : locks_)
    latest = std::max(latest, history.releases.empty() ? 0 : history.releases.back().time);
  ForgetOlderHalf(latest);
  for (auto& [lock, history] : locks_) {
    for (Release& release : history.releases) release.holder = change(release.holder);
  }
}

}  // namespace dowse::collector
