#include "fleet/dump_history.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace dowse::fleet {

DumpHistory::DumpHistory(std::vector<Instance> instances, uint64_t since_ms)
    : instances_(std::move(instances)), since_ms_(since_ms) {
  EndReplacedInstances();
  std::erase_if(instances_, [=](const Instance& one) { return one.fresh_until_ms < since_ms; });
}

// A process that is recorded anew, as after a restart of the daemon, must not count twice.
void DumpHistory::EndReplacedInstances() {
  std::ranges::sort(instances_, {},
                    [](const Instance& one) { return std::tie(one.host_and_pid, one.start_ms); });
  for (size_t i = 1; i < instances_.size(); ++i) {
    Instance& earlier = instances_[i - 1];
    const Instance& later = instances_[i];
    const uint64_t last_ms = earlier.dumps.back().time_ms;
    if (earlier.host_and_pid == later.host_and_pid && last_ms <= later.start_ms)
      earlier.fresh_until_ms =
          std::clamp(later.dumps[0].time_ms - 1, last_ms, earlier.fresh_until_ms);
  }
}

// The totals are differences from the dumps before the span, so it starts with the last of those.
uint64_t DumpHistory::Start() const {
  uint64_t baseline_ms = 0;
  uint64_t earliest_ms = UINT64_MAX;
  for (const Instance& one : instances_) {
    const uint64_t first_ms = one.dumps[0].time_ms;
    if (first_ms < since_ms_) baseline_ms = std::max(baseline_ms, first_ms);
    earliest_ms = std::min({earliest_ms, one.start_ms, first_ms - 1});
  }
  return baseline_ms != 0 ? baseline_ms : earliest_ms;
}

std::vector<uint64_t> DumpHistory::Moments(uint64_t most_steps) const {
  const uint64_t start_ms = Start();
  std::set<uint64_t> times{start_ms};
  uint64_t fresh_until_ms = 0;
  for (const Instance& one : instances_) {
    fresh_until_ms = std::max(fresh_until_ms, one.fresh_until_ms);
    for (const StoredDump& dump : one.dumps) times.insert(std::max(dump.time_ms, start_ms));
  }
  uint64_t end_ms = *times.rbegin();
  // The last process to end is shown as it was then, but not beside others that live on.
  if (const auto endings = Endings();
      !endings.empty() && endings.back() == end_ms && fresh_until_ms > end_ms)
    times.insert(++end_ms);
  if (times.size() <= most_steps + 1) return {times.begin(), times.end()};
  std::vector<uint64_t> even;
  for (uint64_t step = 0; step <= most_steps; ++step)
    even.push_back(start_ms + (end_ms - start_ms) * step / most_steps);
  return even;
}

std::vector<uint64_t> DumpHistory::Endings() const {
  std::vector<uint64_t> times;
  for (const Instance& one : instances_) {
    if (one.has_ended) times.push_back(one.dumps.back().time_ms);
  }
  std::ranges::sort(times);
  return times;
}

size_t DumpHistory::MostDumps() const {
  size_t most = 0;
  for (const Instance& one : instances_) most = std::max(most, one.dumps.size());
  return most;
}

DumpHistory::Moment DumpHistory::AdvanceTo(uint64_t time_ms) {
  Moment moment;
  std::erase_if(instances_, [&](const Instance& one) {
    const auto after = std::ranges::upper_bound(one.dumps, time_ms, {}, &StoredDump::time_ms);
    const bool has_gone = one.fresh_until_ms < time_ms;
    if (after != one.dumps.begin()) (has_gone ? moment.gone : moment.present).push_back(after[-1]);
    return has_gone;
  });
  return moment;
}

}  // namespace dowse::fleet
