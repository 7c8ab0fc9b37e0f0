#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cmath>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "agent/sampling/auto_interval.h"
#include "agent/sampling/sampled_set.h"
#include "agent/sampling/sampler.h"
#include "collector/counting/weight.h"

namespace dowse::agent {
namespace {

TEST(Sampler, TheLogarithmIsAccurate) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 10'000; ++i) {
    const uint64_t word = random() >> (i % 60) | 1U;
    EXPECT_NEAR(std::ldexp(NegativeLog(word), -32), -std::log(std::ldexp(word, -64)), 1e-6);
  }
}

TEST(Sampler, WeightsUndoTheSamplingWhileTheIntervalChanges) {
  constexpr int kBlocks = 2'000'000;
  for (const uint64_t bytes : {0, 16, 1000, 30'000}) {
    Sampler sampler;
    sampler.Seed(bytes);
    capture::Estimate blocks;
    for (int i = 0, samples = 0; i < kBlocks; ++i) {
      if (sampler.Skips(bytes) || sampler.PassesCheckpoint(bytes)) continue;
      blocks += collector::WeightOf(wire::SampledSize::Of(bytes, sampler.interval())).blocks;
      sampler.Draw(wire::IntervalOf(++samples % 3 == 0 ? 200 : 9000));
    }
    EXPECT_NEAR(blocks.value, kBlocks, 3.5 * std::sqrt(blocks.variance)) << bytes;
  }
}

TEST(Sampler, AWideIntervalStillComesUpForReview) {
  Sampler sampler;
  sampler.Draw(wire::IntervalOf(1 << 30));
  int checkpoints = 0;
  for (int i = 0; i < 1000; ++i)
    checkpoints += !sampler.Skips(999) && sampler.PassesCheckpoint(999) ? 1 : 0;
  EXPECT_EQ(checkpoints, 15);
}

// Returns the samples that were taken.
uint64_t Simulate(AutoInterval& policy, double& microseconds, double seconds,
                  double blocks_per_second, uint64_t live_samples = 0) {
  constexpr double kBlockBytes = 100;
  uint64_t samples = 0;
  AutoInterval::Tally tally;
  for (const double end = microseconds + seconds * 1e6; microseconds < end; ++samples) {
    const auto interval = static_cast<double>(wire::IntervalBytes(policy.interval()));
    microseconds += 1e6 / blocks_per_second * std::max(1.0, interval / kBlockBytes);
    const auto now = static_cast<uint64_t>(microseconds);
    if (policy.CountSample(tally) || policy.IsOverdue(now)) policy.Update(now, live_samples);
  }
  return samples;
}

TEST(AutoInterval, WidensUnderLoadAndBecomesExactAgain) {
  AutoInterval policy;
  double now = 0;
  Simulate(policy, now, 0.002, 1e7);
  EXPECT_EQ(policy.interval(), wire::Interval::kExact);
  Simulate(policy, now, 1, 1e7);
  EXPECT_NEAR(Simulate(policy, now, 1, 1e7), AutoInterval::kSamplesPerSecond, 3000);
  Simulate(policy, now, 120, 100);
  EXPECT_EQ(policy.interval(), wire::Interval::kExact);
}

TEST(AutoInterval, WidensForManyLiveSamplesHoweverSlowlyTheyCame) {
  AutoInterval policy;
  double now = 0;
  Simulate(policy, now, 1, 100, /*live_samples=*/100'000);
  EXPECT_GT(wire::IntervalBytes(policy.interval()), 64U << 10U);
}

class SampledSetTest : public ::testing::Test {
 protected:
  SampledSetTest() {
    set_->Start(&levels_, [](size_t bytes) {
      return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    });
  }
  bool MayHold(uintptr_t address) const { return set_->MayHold(reinterpret_cast<void*>(address)); }

  SampledSet::Levels levels_;
  std::unique_ptr<SampledSet> set_ = std::make_unique<SampledSet>();
};

TEST_F(SampledSetTest, ForgetsWhatWasRemoved) {
  for (uintptr_t address = 16; address < 4'000'000; address += 48) set_->Insert(address);
  for (uintptr_t address = 16; address < 4'000'000; address += 48) {
    ASSERT_FALSE(set_->Remove(address + 8));
    ASSERT_TRUE(MayHold(address) && set_->Remove(address));
    ASSERT_FALSE(MayHold(address));
  }
  EXPECT_EQ(set_->size(), 0U);
}

TEST_F(SampledSetTest, MissesNothingWhileThreadsShareABit) {
  std::vector<std::jthread> threads;
  for (const uintptr_t address : {0x1000, 0x1004, 0x1008}) {
    threads.emplace_back([this, address] {
      for (int i = 0; i < 200'000; ++i) {
        set_->Insert(address);
        ASSERT_TRUE(MayHold(address) && set_->Remove(address));
      }
    });
  }
}

TEST_F(SampledSetTest, HoldsEverythingOnceItOverflows) {
  const auto sharing_a_bit = [](uintptr_t n) { return n << 48U | 16U; };
  for (uintptr_t n = 0; n < 30; ++n) set_->Insert(sharing_a_bit(n));
  for (uintptr_t n = 0; n < 30; ++n)
    EXPECT_TRUE(MayHold(sharing_a_bit(n)) && set_->Remove(sharing_a_bit(n)));
  EXPECT_TRUE(MayHold(0x12345670));
}

}  // namespace
}  // namespace dowse::agent
