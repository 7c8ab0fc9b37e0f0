#include <gtest/gtest.h>

#include <random>

#include "agent/transport/backlog.h"
#include "agent/transport/wait_budget.h"

namespace dowse::agent {
namespace {

constexpr uint64_t kRing = 1 << 20;

TEST(WaitBudget, NoWaitIsLongAndAllTogetherAreAHalfPercent) {
  constexpr uint64_t kMinute = 60'000'000;
  std::minstd_rand random(1);
  WaitBudget budget;
  uint64_t total = 0;
  for (uint64_t now = 0; now < kMinute; now += random() % 100'000) {
    const uint64_t wait = budget.Available(now);
    ASSERT_LE(wait, 8'000U);
    budget.Spend(now, wait);
    total += wait;
    now += wait;
  }
  EXPECT_NEAR(total, kMinute / 200.0, 10'000);
}

TEST(WaitBudget, AWaitThatOverranIsPaidOffFirst) {
  WaitBudget budget;
  budget.Spend(0, 20'000);
  EXPECT_EQ(budget.Available(2'000'000), 0U);
  EXPECT_EQ(budget.Available(4'000'000), 8'000U);
}

TEST(Backlog, SamplingEndsLongBeforeTheRoomDoes) {
  const std::atomic<uint32_t> heartbeat = 0;
  for (const uint64_t record_bytes : {24, 1000, 32 << 10}) {
    Backlog backlog;
    while (backlog.LeastInterval(heartbeat) != wire::kMaxIntervalBytes) {
      backlog.Add(heartbeat, record_bytes);
      backlog.CountSample(kRing);
      ASSERT_TRUE(Backlog::AllowsSpareRing(backlog.Bytes(heartbeat), kRing, Priority::kOrdinary));
    }
  }
}

TEST(Backlog, FreesAloneDoNotMakeItBlind) {
  std::atomic<uint32_t> heartbeat = 0;
  Backlog backlog;
  backlog.Add(heartbeat, 40 * kRing);
  EXPECT_EQ(backlog.LeastInterval(heartbeat), 0U);
  for (int i = 0; i < 32; ++i) backlog.CountSample(kRing);
  EXPECT_EQ(backlog.LeastInterval(heartbeat), 2048U);
  ++heartbeat;
  EXPECT_EQ(backlog.LeastInterval(heartbeat), 0U);
}

}  // namespace
}  // namespace dowse::agent
