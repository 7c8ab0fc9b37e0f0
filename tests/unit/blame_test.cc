#include "collector/locks/blame.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "capture/waits.h"

namespace dowse::collector {
namespace {

wire::LockMoment MomentAt(uint64_t time, uint64_t period) {
  return {1, time, time - time % period, period};
}

CellKey HolderNumber(uint32_t number) { return {{}, {}, capture::StackId{number}}; }

TEST(Blame, AWaitIsDividedAtEachRelease) {
  Blame blame;
  for (const uint32_t time : {50, 130, 190})
    blame.AddRelease(MomentAt(time, 1), HolderNumber(time));
  const Blame::Division division = blame.Divide(100, MomentAt(200, 1), /*is_held_still=*/false);
  ASSERT_EQ(division.shares.size(), 2);
  EXPECT_EQ(division.shares[0].holder, HolderNumber(130));
  EXPECT_DOUBLE_EQ(division.shares[0].part, 0.3);
  EXPECT_DOUBLE_EQ(division.shares[1].part, 0.7);

  const Blame::Division unfinished = blame.Divide(100, MomentAt(200, 1), /*is_held_still=*/true);
  EXPECT_EQ(unfinished.shares.back().holder, std::nullopt);
  EXPECT_DOUBLE_EQ(unfinished.shares.back().part, 0.1);
}

// Twenty holders take turns, the nth for n units. A thread waits all the time, in stretches.
TEST(Blame, SamplingLeavesEachHoldersShareAsItIs) {
  constexpr uint64_t kPeriod = 1024;
  for (const uint32_t holds_per_wait : {3, 2000}) {
    std::minstd_rand random(holds_per_wait);
    Blame blame;
    std::map<CellKey, double> truth;
    std::map<CellKey, double> found;
    std::map<CellKey, double> variances;
    uint64_t time = kPeriod;
    for (uint64_t start = time, count = 1; count <= 6'000'000; ++count) {
      const uint32_t holder = random() % 20 + 1;
      const uint64_t before = std::exchange(time, time + 3 * uint64_t{holder});
      truth[HolderNumber(holder)] += 3 * holder;
      const wire::LockMoment now = MomentAt(time, kPeriod);
      if (now.point > before) blame.AddRelease(now, HolderNumber(holder));
      if (count % holds_per_wait != 0) continue;
      if (now.point > start) {
        const Blame::Division division = blame.Divide(start, now, /*is_held_still=*/false);
        for (const Blame::Share& share : division.shares) {
          found[share.holder.value_or(CellKey{})] += share.part * division.ticks;
          variances[share.holder.value_or(CellKey{})] += share.variance;
        }
      }
      start = time;
    }
    for (const auto& [holder, ticks] : truth) {
      EXPECT_NEAR(found[holder], ticks, 4 * std::sqrt(variances[holder]));
      EXPECT_LT(std::sqrt(variances[holder]), ticks / 5);
    }
  }
}

TEST(Primitives, AreKnownByTheirNames) {
  using enum capture::Primitive;
  for (const auto& [name, primitive] : std::map<std::string, capture::Primitive>{
           {"__pthread_mutex_cond_lock", kLock},
           {"__lll_lock_wait_private", kLock},
           {"uv_mutex_lock", kLock},
           {"absl::lts_20220623::Mutex::LockSlowLoop", kLock},
           {"std::sys::sync::mutex::futex::Mutex::lock_contended", kLock},
           {"parking_lot::raw_rwlock::RawRwLock::lock_shared_slow", kLock},
           {"rocksdb::InstrumentedMutex::LockInternal", kLock},
           {"std::lock_guard<std::mutex>::lock_guard", kLock},
           {"___pthread_cond_timedwait64", kCondition},
           {"__new_sem_wait_slow64", kCondition},
           {"rocksdb::port::CondVar::Wait", kCondition},
           {"__pthread_clockjoin_ex", kJoin},
           {"__futex_abstimed_wait_common64", kPlumbing},
           {"AbslInternalPerThreadSemWait_lts_20220623", kPlumbing},
           {"LockManager::Grant", kNone},
           {"UpdateUnderLock", kNone},
           {"clock_nanosleep", kNone},
           {"Block::Decode", kNone},
           {"", kNone}})
    EXPECT_EQ(capture::PrimitiveOf(name), primitive) << name;
}

}  // namespace
}  // namespace dowse::collector
