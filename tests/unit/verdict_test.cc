#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <random>

#include "analysis/verdicts/growth.h"
#include "inspect/block_index.h"
#include "inspect/pointer_graph.h"

namespace dowse {
namespace {

RC_GTEST_PROP(PointerGraph, AgreesWithTheTransitiveClosure, ()) {
  constexpr uint32_t kBlocks = 12;
  const auto any_block = rc::gen::resize(100, rc::gen::inRange(0U, kBlocks));
  const auto edges =
      *rc::gen::resize(16, rc::gen::container<std::set<std::pair<uint32_t, uint32_t>>>(
                               rc::gen::pair(any_block, any_block)));
  const uint32_t root = *any_block;
  inspect::PointerGraph graph(kBlocks);
  graph.AddRoot(root);
  std::array<std::array<bool, kBlocks>, kBlocks> reaches{};
  for (const auto& [from, to] : edges) graph.AddEdge(from, to), reaches[from][to] = true;
  for (uint32_t via = 0; via < kBlocks; ++via) {
    reaches[via][via] = true;
    for (auto& row : reaches) {
      for (uint32_t to = 0; row[via] && to < kBlocks; ++to) row[to] |= reaches[via][to];
    }
  }
  constexpr uint32_t kReachable = UINT32_MAX;
  std::vector<uint32_t> leaders(kBlocks, kReachable);
  for (const auto& [block, leader] : graph.FindLost()) leaders[block] = leader;
  for (uint32_t block = 0; block < kBlocks; ++block) {
    const uint32_t leader = leaders[block];
    RC_ASSERT((leader == kReachable) == reaches[root][block]);
    if (leader == kReachable) continue;
    RC_ASSERT(reaches[leader][block] && leaders[leader] == leader);
  }
  // Nothing outside its own cycle leads to a directly lost block.
  for (uint32_t block = 0; block < kBlocks; ++block) {
    for (uint32_t other = 0; leaders[block] == block && other < kBlocks; ++other)
      RC_ASSERT(!reaches[other][block] || (reaches[block][other] && leaders[other] == block));
  }
}

RC_GTEST_PROP(BlockIndex, FindsEachBlockFromItsFirstByteToItsLast,
              (const std::vector<std::pair<uint8_t, uint8_t>>& shapes)) {
  std::vector<inspect::Range> blocks;
  uint64_t at = 4096;
  for (const auto& [gap_bits, size_bits] : shapes) {
    at += 1 + (uint64_t{1} << gap_bits % 32U);
    blocks.push_back({at, at + (uint64_t{16} << size_bits % 28U)});
    at = blocks.back().end;
  }
  inspect::BlockIndex index(blocks);
  for (uint32_t block = 0; block < blocks.size(); ++block) {
    const auto [start, end] = blocks[block];
    std::vector found{start - 1, start, end - 1, end};
    RC_ASSERT(index.MayHold(start) && index.MayHold(end - 1));
    index.FindAll(found);
    RC_ASSERT(found == (std::vector<uint64_t>{inspect::kNoBlock, block, block, inspect::kNoBlock}));
  }
}

constexpr analysis::Span kLife{0, 10'000'000'000};

// `megabytes` is a function of the share of the life that has passed.
template <typename Curve>
bool Grows(Curve megabytes, double interval = 0) {
  std::vector<analysis::Level> series;
  for (uint64_t step = 1; step <= 200; ++step) {
    const double bytes = 1e6 * megabytes(static_cast<double>(step) / 200);
    series.push_back({kLife.length() / 200 * step, {bytes, bytes * interval}});
  }
  return analysis::GrowthIn(series, kLife).has_value();
}

TEST(Growth, Shapes) {
  EXPECT_TRUE(Grows([](double t) { return t; }));
  EXPECT_TRUE(Grows([](double t) { return 1000 + t; }));
  EXPECT_TRUE(Grows([](double t) { return t * t * t; }));
  EXPECT_TRUE(Grows([](double t) { return std::floor(10 * t); }));
  EXPECT_TRUE(Grows([](double t) { return std::max(t - 0.7, 0.0); }));
  EXPECT_TRUE(Grows([](double t) { return 100 * std::min(t, 0.3) + t; }));
  EXPECT_TRUE(Grows([](double t) { return t + std::fmod(t, 0.1); }));
  for (const double end : {0.1, 0.5, 0.7, 0.8})
    EXPECT_FALSE(Grows([=](double t) { return std::min(t, end); })) << end;
  for (const double rate : {2, 4, 10})
    EXPECT_FALSE(Grows([=](double t) { return 1 - std::exp(-rate * t); })) << rate;
  for (const double tooth : {0.101, 0.34, 0.51})
    EXPECT_FALSE(Grows([=](double t) { return std::fmod(t, tooth); })) << tooth;
  EXPECT_FALSE(Grows([](double t) { return t > 0.9 ? 100 : 1; }));
}

TEST(Growth, ThreeSamplesProveNothing) {
  const auto line = [](double t) { return 3 * t; };
  EXPECT_FALSE(Grows(line, 1e6));
  EXPECT_TRUE(Grows(line, 1e4));
}

TEST(Growth, SamplingNoiseIsNoGrowth) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    // A steady population of samples, each of which lives for a random time.
    const double mean = 1 + trial % 60;
    const double turnover = std::array{0.002, 0.01, 0.2}[trial % 3];
    int live = std::poisson_distribution(mean)(random);
    EXPECT_FALSE(Grows(
        [&](double /*t*/) {
          return live += std::poisson_distribution(mean * turnover)(random) -
                         std::binomial_distribution(live, turnover)(random);
        },
        1e6));
  }
}

}  // namespace
}  // namespace dowse
