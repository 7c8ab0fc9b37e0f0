#include "fleet/dump_history.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

namespace dowse::fleet {
namespace {

using Times = std::vector<uint64_t>;

constexpr uint64_t kSince = 50;
constexpr uint64_t kUntil = 1000;

// Each dump's batch is its time.
Instance Running(int32_t pid, uint64_t start_ms, const Times& times) {
  Instance instance{{"host", pid}, start_ms, {}, 60, times.back() + kUntil};
  for (const uint64_t time_ms : times) instance.dumps.push_back({time_ms, time_ms});
  return instance;
}

Instance Ended(int32_t pid, uint64_t start_ms, const Times& times) {
  Instance instance = Running(pid, start_ms, times);
  instance.fresh_until_ms = times.back();
  instance.has_ended = true;
  return instance;
}

Times PresentAtTheEnd(std::vector<Instance> instances) {
  const DumpHistory history(std::move(instances), kSince, kUntil);
  Times batches;
  for (const StoredDump& dump : history.At(history.moments().size() - 1).present)
    batches.push_back(dump.batch);
  std::ranges::sort(batches);
  return batches;
}

TEST(DumpHistory, StartsWhereTheTotalsCountFrom) {
  const Instance one = Running(1, 100, {160, 220});
  EXPECT_EQ(DumpHistory({one}, kSince, kUntil).moments(), (Times{100, 160, 220}));
  EXPECT_EQ(DumpHistory({one}, 200, kUntil).moments(), (Times{160, 220}));
}

TEST(DumpHistory, ANewRecordingOfAProcessReplacesTheOld) {
  EXPECT_EQ(
      PresentAtTheEnd({Running(1, 200, {260}), Running(1, 100, {160}), Running(2, 100, {170})}),
      (Times{170, 260}));
}

TEST(DumpHistory, ProcessesThatShareAPidAtOneTimeBothCount) {
  EXPECT_EQ(PresentAtTheEnd({Running(1, 100, {160}), Running(1, 120, {180})}), (Times{160, 180}));
}

TEST(DumpHistory, ProcessesThatEndedAreInTheLastMomentOnlyIfNoneIsLeft) {
  EXPECT_EQ(PresentAtTheEnd({Ended(1, 100, {160, 190}), Running(2, 100, {170})}), Times{170});
  EXPECT_EQ(PresentAtTheEnd({Ended(1, 100, {500}), Ended(2, 100, {898}), Ended(3, 100, {900})}),
            (Times{898, 900}));
}

TEST(DumpHistory, ProcessesThatRanOneAfterAnotherDoNotAddUp) {
  EXPECT_EQ(PresentAtTheEnd({Ended(1, 100, {890}), Ended(2, 891, {900})}), Times{900});
}

RC_GTEST_PROP(DumpHistory, CountsEachProcessOnceInFewCohorts, ()) {
  const auto time = rc::gen::resize(100, rc::gen::inRange<uint64_t>(100, 500));
  std::vector<Instance> instances;
  for (int32_t pid = *rc::gen::inRange(1, 200); pid > 0; --pid) {
    const uint64_t first_ms = *time;
    const Times times{first_ms, first_ms + *time - 99};
    instances.push_back((*rc::gen::arbitrary<bool>() ? Ended : Running)(pid, first_ms - 10, times));
  }
  const DumpHistory history(instances, kSince, kUntil);
  RC_ASSERT(history.cohorts().size() <= 12 && history.moments().size() <= 31);
  size_t counted = history.At(history.moments().size() - 1).present.size();
  for (size_t moment = 0; moment < history.moments().size(); ++moment)
    counted += history.At(moment).gone.size();
  RC_ASSERT(counted == instances.size());
}

}  // namespace
}  // namespace dowse::fleet
