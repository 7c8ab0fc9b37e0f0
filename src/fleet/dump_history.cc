#include "fleet/dump_history.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace dowse::fleet {
namespace {

// The server sends a row for each cohort and stack at each moment.
constexpr size_t kMostCohorts = 12;

}  // namespace

DumpHistory::DumpHistory(std::vector<Instance> instances, uint64_t since_ms, uint64_t until_ms)
    : instances_(std::move(instances)) {
  EndReplacedInstances();
  std::erase_if(instances_, [=](const Instance& one) { return one.fresh_until_ms < since_ms; });
  ChooseMoments(StartFor(since_ms), until_ms);
  for (size_t grain = 1; cohorts_.empty() || cohorts_.size() > kMostCohorts; ++grain)
    FormCohorts(grain);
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
uint64_t DumpHistory::StartFor(uint64_t since_ms) const {
  uint64_t baseline_ms = 0;
  uint64_t earliest_ms = UINT64_MAX;
  for (const Instance& one : instances_) {
    const uint64_t first_ms = one.dumps[0].time_ms;
    if (first_ms < since_ms) baseline_ms = std::max(baseline_ms, first_ms);
    earliest_ms = std::min({earliest_ms, one.start_ms, first_ms - 1});
  }
  return baseline_ms != 0 ? baseline_ms : earliest_ms;
}

// The processes of a service that has stopped did not all end in one millisecond.
void DumpHistory::KeepLastGeneration(uint64_t start_ms, uint64_t end_ms) {
  const uint64_t youngest_ms =
      std::ranges::max_element(instances_, {}, &Instance::start_ms)->start_ms;
  for (Instance& one : instances_) {
    const uint64_t slack_ms = std::min(one.period_ms, (end_ms - start_ms) / 10);
    if (one.has_ended && one.dumps.back().time_ms >= std::max(end_ms - slack_ms, youngest_ms))
      one.fresh_until_ms = end_ms;
  }
}

void DumpHistory::ChooseMoments(uint64_t start_ms, uint64_t until_ms) {
  std::set<uint64_t> times{start_ms};
  for (const Instance& one : instances_) {
    for (const StoredDump& dump : one.dumps) times.insert(std::max(dump.time_ms, start_ms));
  }
  uint64_t end_ms = *times.rbegin();
  const auto lives_on = [=](const Instance& one) {
    return !one.has_ended && one.fresh_until_ms >= until_ms;
  };
  if (std::ranges::none_of(instances_, lives_on)) {
    KeepLastGeneration(start_ms, end_ms);
  } else if (std::ranges::count(instances_, end_ms, &Instance::fresh_until_ms) != 0) {
    times.insert(++end_ms);  // So that one that has just ended is not counted beside the living.
  }
  if (times.size() <= kMostSteps + 1) return moments_.assign(times.begin(), times.end());
  for (uint64_t step = 0; step <= kMostSteps; ++step)
    moments_.push_back(start_ms + (end_ms - start_ms) * step / kMostSteps);
}

size_t DumpHistory::Came(const Instance& instance) const {
  return std::ranges::lower_bound(moments_, instance.dumps[0].time_ms) - moments_.begin();
}

size_t DumpHistory::Went(const Instance& instance) const {
  return std::ranges::upper_bound(moments_, instance.fresh_until_ms) - moments_.begin();
}

// `grain` moments in a row count as the same time. Those that stay never mix with those that go.
void DumpHistory::FormCohorts(size_t grain) {
  std::map<std::pair<size_t, size_t>, Cohort> by_times;
  for (const Instance& one : instances_) {
    const size_t came = Came(one);
    const size_t went = Went(one);
    Cohort& cohort = by_times[{came / grain, went == moments_.size() ? SIZE_MAX : went / grain}];
    cohort.members.push_back(&one);
    cohort.all_came = std::max(cohort.all_came, came);
    cohort.first_went = std::min(cohort.first_went, went);
    cohort.all_went = std::max(cohort.all_went, went);
  }
  cohorts_.clear();
  for (auto& [times, cohort] : by_times) cohorts_.push_back(std::move(cohort));
}

DumpHistory::Dumps DumpHistory::At(size_t moment) const {
  Dumps dumps;
  for (uint32_t cohort = 0; cohort < cohorts_.size(); ++cohort) {
    const auto add = [=](std::vector<StoredDump>& list, const StoredDump& dump) {
      list.push_back({dump.time_ms, dump.batch, cohort});
    };
    for (const Instance* one : cohorts_[cohort].members) {
      if (moment < Came(*one) || moment > Went(*one)) continue;
      if (moment == Came(*one) && one->starts_from_first_dump) add(dumps.baselines, one->dumps[0]);
      add(moment == Went(*one) ? dumps.gone : dumps.present,
          std::ranges::upper_bound(one->dumps, moments_[moment], {}, &StoredDump::time_ms)[-1]);
    }
  }
  return dumps;
}

size_t DumpHistory::LongestSeries() const {
  size_t longest = 0;
  for (const Instance& one : instances_)
    longest = std::max(longest, std::min(one.dumps.size(), Went(one) - Came(one)));
  return longest;
}

}  // namespace dowse::fleet
