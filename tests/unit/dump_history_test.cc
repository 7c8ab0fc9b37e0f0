#include "fleet/dump_history.h"

#include <gtest/gtest.h>

namespace dowse::fleet {
namespace {

using Times = std::vector<uint64_t>;

// Each dump's batch is its time.
DumpHistory::Instance Recorded(uint64_t pid, uint64_t start_ms, const Times& times,
                               bool has_ended = false) {
  DumpHistory::Instance instance{
      {"host", pid}, start_ms, {}, times.back() + (has_ended ? 0 : 1000), has_ended};
  for (const uint64_t time_ms : times) instance.dumps.push_back({time_ms, time_ms});
  return instance;
}

Times PresentAt(DumpHistory& history, uint64_t time_ms) {
  Times batches;
  for (const StoredDump& dump : history.AdvanceTo(time_ms).present) batches.push_back(dump.batch);
  return batches;
}

TEST(DumpHistory, StartsWhereTheTotalsCountFrom) {
  EXPECT_EQ(DumpHistory({Recorded(1, 100, {160, 220})}, 50).Moments(30), (Times{100, 160, 220}));
  EXPECT_EQ(DumpHistory({Recorded(1, 100, {160, 220})}, 200).Moments(30), (Times{160, 220}));
}

TEST(DumpHistory, TakesEvenStepsThroughManyDumps) {
  EXPECT_EQ(DumpHistory({Recorded(1, 100, {110, 120, 130, 300})}, 50).Moments(2),
            (Times{100, 200, 300}));
}

TEST(DumpHistory, ANewRecordingOfAProcessReplacesTheOld) {
  DumpHistory history({Recorded(1, 200, {260}), Recorded(1, 100, {160}), Recorded(2, 100, {170})},
                      50);
  EXPECT_EQ(PresentAt(history, 259), (Times{160, 170}));
  EXPECT_EQ(PresentAt(history, 260), (Times{260, 170}));
}

TEST(DumpHistory, ProcessesThatShareAPidAtOneTimeBothCount) {
  DumpHistory history({Recorded(1, 100, {160}), Recorded(1, 120, {180})}, 50);
  EXPECT_EQ(PresentAt(history, 180), (Times{160, 180}));
}

TEST(DumpHistory, AProcessThatEndedIsInTheLastMomentOnlyIfNoneIsLeft) {
  DumpHistory alone({Recorded(1, 100, {160, 190}, true)}, 50);
  EXPECT_EQ(PresentAt(alone, alone.Moments(30).back()), Times{190});
  DumpHistory outlived({Recorded(1, 100, {160, 190}, true), Recorded(2, 100, {170})}, 50);
  EXPECT_EQ(PresentAt(outlived, outlived.Moments(30).back()), Times{170});
}

}  // namespace
}  // namespace dowse::fleet
