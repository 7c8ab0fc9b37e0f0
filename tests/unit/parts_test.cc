// A recording's files: how the writer gets over a disk that stalls, and how totals follow them.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/file.h>

#include <future>
#include <random>

#include "capture/stack_tree.h"
#include "collector/counting/aggregator.h"
#include "collector/output/capture_writer.h"
#include "fleet/tally.h"
#include "support/fake_process.h"

namespace dowse::collector {
namespace {

using capture::Chunk;
using capture::ChunkKind;

// Does not compress.
Chunk NoiseOf(size_t bytes) {
  static std::minstd_rand random(getpid());
  Chunk chunk{ChunkKind{99}, std::string(bytes, '\0')};
  for (char& byte : chunk.payload) byte = static_cast<char>(random() >> 8U);
  return chunk;
}

capture::proto::Update UpdateWithOneProcess() {
  capture::proto::Update update;
  update.add_processes()->set_id(1);
  update.mutable_processes(0)->set_pid(7);
  return update;
}

TEST(CaptureWriter, GoesOnInANewPartAfterTheDiskHasStalled) {
  constexpr size_t kBound = 1 << 20;
  constexpr size_t kChunkBytes = 16 << 10;
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  const UniqueFd slow_disk(ends[0]);
  const UniqueFd next_file = testing::FileHolding("");
  std::vector<std::string> warnings;
  std::jthread reader;
  uint64_t accepted = 0;
  {
    CaptureWriter writer(UniqueFd(ends[1]),
                         {[](const Status& failure) { FAIL() << failure; },
                          [&]() -> Result<UniqueFd> { return UniqueFd(dup(next_file.get())); },
                          [&](const std::string& text) { warnings.push_back(text); }},
                         kBound);
    std::promise<void> started;
    writer.WhenWritten(0, [&] { started.set_value(); });
    started.get_future().wait();

    // Nobody reads the pipe, and no call waits.
    while (writer.Write(NoiseOf(kChunkBytes), accepted + 1)) ++accepted;
    EXPECT_GE(accepted, kBound / kChunkBytes);
    EXPECT_LE(writer.state().waiting_bytes, kBound + kChunkBytes);
    EXPECT_TRUE(writer.state().is_broken);

    reader = std::jthread([&] {
      std::string bytes;
      ReadUpTo(slow_disk.get(), SIZE_MAX, bytes);
    });
    while (!writer.state().is_idle) std::this_thread::yield();
    writer.Begin({}, {ChunkKind::kUpdate, UpdateWithOneProcess().SerializeAsString()}, 1000);
  }
  lseek(next_file.get(), 0, SEEK_SET);
  const auto model = capture::ReadCapture(next_file.get(), "next", capture::Detail::kTotals);
  EXPECT_EQ(model->start.gap_cause(), "the disk did not keep up");
  EXPECT_EQ(model->start.gap_ns(), 1000 - accepted);
  EXPECT_EQ(warnings.size(), 2U);
}

// Part n has one block that is live from earlier, and allocates a byte from each of some new
// stacks.
UniqueFd PartWithNewStacks(uint64_t part, uint64_t stacks) {
  capture::proto::Update update = UpdateWithOneProcess();
  update.add_modules()->set_build_id("id");
  update.add_threads()->set_id(1);
  update.mutable_threads(0)->set_process(1);
  capture::StackTree tree(update);
  Aggregator aggregator(update, tree, 1);
  ProcessHeap heap = aggregator.Open(capture::ProcessId{1}, capture::HeapId::kMalloc);
  const auto cell_at = [&](uint64_t address) {
    return aggregator.CellFor(heap, {capture::ThreadId{1}},
                              tree.Extend({}, tree.FrameAt(capture::ModuleId{1}, address)));
  };
  for (uint64_t stack = 1; stack <= stacks; ++stack) {
    aggregator.Allocate(heap, 16, wire::SampledSize::Of(1, wire::Interval::kExact),
                        cell_at(part * stacks + stack));
    aggregator.Free(heap, 16);
  }
  aggregator.Allocate(heap, 16, wire::SampledSize::Of(500, wire::Interval::kExact), cell_at(0));
  aggregator.Flush();
  if (part != 0) update.mutable_ticks(0)->set_allocated(static_cast<int>(stacks), 0);
  capture::ChunkEncoder encoder;
  return testing::FileHolding(capture::FileHeader() + encoder.Encode({ChunkKind::kStart, ""}) +
                              encoder.Encode({ChunkKind::kUpdate, update.SerializeAsString()}));
}

double AllocatedIn(const fleet::ProcessTally& process) {
  double bytes = 0;
  for (const auto& [stack, amounts] : process.stacks) bytes += amounts.heap.allocated.value;
  return bytes;
}

TEST(Tally, KeepsItsTotalsAndItsSizeWhileStacksComeAndGo) {
  constexpr uint64_t kParts = 50;
  constexpr uint64_t kNewStacks = 100;
  constexpr size_t kMostStacks = 640;
  fleet::Tally tally(/*keeps_dumps=*/true, kMostStacks);
  for (uint64_t part = 0; part < kParts; ++part) {
    tally.AddFile(PartWithNewStacks(part, kNewStacks));
    if (part == 20) tally.AddFile(testing::FileHolding(""));
    tally.CatchUp();
    const fleet::ProcessTally& process = tally.running().begin()->second;
    ASSERT_EQ(AllocatedIn(process), 500 + (part + 1) * kNewStacks);
    ASSERT_LE(tally.model().stacks.size(), kMostStacks + kNewStacks);
    for (const auto& [stack, amounts] : process.stacks) {
      const capture::Frame& frame = tally.model().frames[tally.model().stacks[stack].frame];
      ASSERT_EQ(amounts.heap.live.value, frame.address == 0 ? 500 : 0);
    }
  }
  // A pull sums the last dump of each instance.
  tally.Finish();
  std::map<uint64_t, double> by_instance;
  for (const fleet::ProcessDump& dump : tally.TakeDumps())
    by_instance[dump.tally.instance] = AllocatedIn(dump.tally);
  double pulled = 0;
  for (const auto& [instance, bytes] : by_instance) pulled += bytes;
  EXPECT_GT(by_instance.size(), 1U);
  EXPECT_EQ(pulled, 500 + kParts * kNewStacks);
}

TEST(Tally, StaysWithAFileUntilItHasItsNames) {
  fleet::Tally tally(/*keeps_dumps=*/false);
  const UniqueFd first = PartWithNewStacks(0, 1);
  flock(first.get(), LOCK_EX);
  tally.AddFile(Reopen(first.get(), O_RDONLY));
  tally.AddFile(PartWithNewStacks(1, 1));
  tally.CatchUp();
  EXPECT_EQ(AllocatedIn(tally.running().begin()->second), 501);
  flock(first.get(), LOCK_UN);
  tally.CatchUp();
  EXPECT_EQ(AllocatedIn(tally.running().begin()->second), 502);
}

}  // namespace
}  // namespace dowse::collector
