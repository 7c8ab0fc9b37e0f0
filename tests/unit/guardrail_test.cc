#include <gtest/gtest.h>

#include <cmath>

#include "collector/counting/aggregator.h"
#include "collector/guardrails/guardrail_policy.h"

namespace dowse::collector {
namespace {

using Kind = Remedy::Kind;

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kSecondOfCpu = 1'000'000'000;

// A daemon whose time passes when it is told to, and whose recordings do as they are told at once.
struct Watched {
  explicit Watched(const Guardrails& limits) : watch(limits, "dowse", now, 0) {}

  std::optional<Remedy> After(int seconds) {
    now += std::chrono::seconds(seconds);
    auto remedy = watch.Check(now, total, recordings);
    if (remedy) ++recordings[remedy->recording].remedies_done;
    return remedy;
  }

  void Work(uint32_t recording, uint64_t cpu_ns, uint64_t samples) {
    total.cpu_ns += cpu_ns;
    recordings[recording].cpu_ns += cpu_ns;
    recordings[recording].heap_samples += samples;
    recordings[recording].allocated_bytes += 1000 * static_cast<double>(samples);
  }

  GuardrailPolicy::Time now;
  GuardrailPolicy watch;
  GuardrailPolicy::Total total;
  GuardrailPolicy::Recordings recordings;
};

void ExpectRemedy(const std::optional<Remedy>& remedy, Kind kind, uint32_t recording) {
  const Remedy given = remedy.value_or(Remedy{Kind::kEnd, 0});
  EXPECT_EQ(given.kind, kind);
  EXPECT_EQ(given.recording, recording);
}

TEST(Guardrails, HaveTheOneWithMostDeadStacksForget) {
  Watched daemon({.memory_bytes = 100 * kMiB});
  daemon.recordings[1] = {.bytes = 30 * kMiB, .sample_bytes = 30 * kMiB, .cpu_ns = UINT32_MAX};
  daemon.recordings[2] = {.bytes = 60 * kMiB, .forgettable_bytes = 60 * kMiB};
  for (int round = 0; round < 100; ++round) {
    daemon.total.bytes = 101 * kMiB;
    ExpectRemedy(daemon.After(1), Kind::kForget, 2);
    daemon.total.bytes = 50 * kMiB;
    EXPECT_FALSE(daemon.After(1));
  }
}

TEST(Guardrails, ThinTheOneWithMostLiveSamples) {
  Watched daemon({.memory_bytes = 100 * kMiB});
  daemon.recordings[1] = {.bytes = 2 * kMiB, .forgettable_bytes = 2 * kMiB};
  daemon.recordings[2] = {.bytes = 90 * kMiB, .sample_bytes = 90 * kMiB};
  daemon.total.bytes = 101 * kMiB;
  ExpectRemedy(daemon.After(1), Kind::kThin, 2);
}

TEST(Guardrails, WaitForARemedyBeforeTheNext) {
  Watched daemon({.memory_bytes = 100 * kMiB});
  daemon.recordings[1] = {.bytes = 90 * kMiB, .sample_bytes = 90 * kMiB};
  daemon.total.bytes = 101 * kMiB;
  ExpectRemedy(daemon.After(1), Kind::kThin, 1);
  daemon.recordings[1].remedies_done = 0;
  EXPECT_FALSE(daemon.After(5));
  ExpectRemedy(daemon.After(10), Kind::kThin, 1);
}

TEST(Guardrails, EndTheLargestWhenNothingElseHelps) {
  Watched daemon({.memory_bytes = 100 * kMiB});
  daemon.recordings[1] = {.bytes = kMiB, .forgettable_bytes = kMiB};
  daemon.recordings[2] = {.bytes = 150 * kMiB};
  daemon.total.bytes = 160 * kMiB;
  for (int look = 0; look < 3; ++look) ExpectRemedy(daemon.After(1), Kind::kForget, 1);
  ExpectRemedy(daemon.After(1), Kind::kEnd, 2);
}

TEST(Guardrails, JudgeAShareOfCpuByTheLastWindow) {
  Watched daemon({.cpu_share = 0.1});
  for (int window = 0; window < 20; ++window) {
    daemon.Work(1, kSecondOfCpu / 2, 100'000);
    EXPECT_FALSE(daemon.After(10));
  }
  daemon.Work(1, kSecondOfCpu / 2, 100'000);
  daemon.Work(2, 2 * kSecondOfCpu, 1'000'000);
  const auto remedy = daemon.After(10);
  ExpectRemedy(remedy, Kind::kSampleLess, 2);
  EXPECT_GE(remedy.value_or(Remedy{}).least_interval, 4000U);
}

TEST(Guardrails, EndOneWhoseCpuTimeIsNotFromHeapSamples) {
  Watched daemon({.cpu_share = 0.1});
  const auto after_a_busy_window = [&] {
    daemon.Work(1, 2 * kSecondOfCpu, 10);
    return daemon.After(10);
  };
  EXPECT_FALSE(after_a_busy_window());
  EXPECT_FALSE(after_a_busy_window());
  ExpectRemedy(after_a_busy_window(), Kind::kEnd, 1);
}

TEST(Guardrails, BlameNoRecordingForTheDaemonsOwnWork) {
  Watched daemon({.cpu_share = 0.1});
  for (int window = 0; window < 10; ++window) {
    daemon.Work(1, kSecondOfCpu / 100, 100'000);
    daemon.total.cpu_ns += 5 * kSecondOfCpu;
    EXPECT_FALSE(daemon.After(10));
  }
}

// Two rounds of thinning, over blocks that are far smaller than the interval and far larger.
TEST(Thinning, KeepsTheEstimateFairAndItsVarianceTrue) {
  constexpr int kTrials = 400;
  constexpr uint64_t kBlocks = 2000;
  double sum = 0;
  double sum_of_squares = 0;
  for (int trial = 1; trial <= kTrials; ++trial) {
    capture::proto::Update update;
    capture::StackTree tree(update);
    Aggregator aggregator(update, tree, trial);
    ProcessHeap heap = aggregator.Open(capture::ProcessId{1}, capture::HeapId::kMalloc);
    const capture::CellId cell = aggregator.CellFor(heap, {}, {});
    double truth = 0;
    for (uint64_t block = 1; block <= kBlocks; ++block) {
      const uint64_t bytes = uint64_t{8} << block % 14;
      aggregator.Allocate(heap, block << 17U, wire::SampledSize::Of(bytes, wire::Interval::kExact),
                          cell);
      truth += static_cast<double>(bytes);
    }
    aggregator.Thin(heap, 512);
    aggregator.Thin(heap, 16384);
    aggregator.Flush();
    const capture::proto::Tick& tick = update.ticks(0);
    const double score = (tick.live(0) - truth) / std::sqrt(tick.live_variance(0));
    sum += score;
    sum_of_squares += score * score;

    uint64_t kept = 0;
    for (uint64_t block = 1; block <= kBlocks; ++block) kept += aggregator.Free(heap, block << 17U);
    ASSERT_LT(kept, kBlocks / 3);
    ASSERT_EQ(heap.live_bytes, 0);
  }
  EXPECT_NEAR(sum / kTrials, 0, 4 / std::sqrt(kTrials));
  EXPECT_NEAR(sum_of_squares / kTrials, 1, 4 * std::sqrt(2.0 / kTrials));
}

}  // namespace
}  // namespace dowse::collector
