// Histories of threads that share a few addresses go through the rings, the aggregator and the
// file, and are compared with a plain model that sees them in order.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <numeric>

#include "support/fake_process.h"

namespace dowse::collector {
namespace {

using testing::FakeProcess;
using wire::RecordKind;

constexpr uint32_t kThreads = 3;

struct Event {
  uint64_t time;
  RecordKind kind;
  uint64_t address;
  uint64_t bytes = 0;
  uint32_t frame = 0;
};

// By thread and frame.
using Amounts = std::array<double, size_t{kThreads} * FakeProcess::kFrames>;

struct Figures {
  Amounts allocated{};
  Amounts live{};
  Amounts at_peak{};
  Amounts temporary{};
};

double Sum(const Amounts& amounts) { return std::accumulate(amounts.begin(), amounts.end(), 0.0); }

struct History {
  std::array<std::deque<Event>, kThreads> threads;
  uint64_t end = 0;
  Figures truth;
};

History AnyHistory() {
  struct Block {
    size_t cell;
    double bytes;
    uint64_t born;
  };
  History history;
  Figures& truth = history.truth;
  std::map<uint64_t, Block> blocks;
  for (int left = *rc::gen::inRange(1, 300); left > 0; --left) {
    const uint32_t thread = *rc::gen::inRange(0U, kThreads);
    const uint64_t address =
        *rc::gen::element<uint64_t>(16, 32, 48, 1 << 18, (1 << 18) + 16, uint64_t{1} << 46U);
    const uint64_t now = history.end += *rc::gen::element<uint64_t>(2, 1000, 100'000, 300'000);
    std::deque<Event>& events = history.threads[thread];
    if (!blocks.contains(address)) {
      const Event event{now, RecordKind::kAllocation, address,
                        *rc::gen::inRange<uint64_t>(0, 1 << 30),
                        *rc::gen::inRange(0U, FakeProcess::kFrames)};
      const Block& block = blocks[address] = {thread * FakeProcess::kFrames + event.frame,
                                              static_cast<double>(event.bytes), now};
      events.push_back(event);
      truth.allocated[block.cell] += block.bytes;
      truth.live[block.cell] += block.bytes;
      if (Sum(truth.live) > Sum(truth.at_peak)) truth.at_peak = truth.live;
    } else if (*rc::gen::inRange(0, 5) == 4) {
      events.push_back({now, RecordKind::kFreeBeforeRealloc, address});
      events.push_back({now + 1, RecordKind::kReallocFailed, address});
    } else {
      const Block block = blocks.extract(address).mapped();
      events.push_back(
          {now, *rc::gen::element(RecordKind::kFree, RecordKind::kFreeBeforeRealloc), address});
      truth.live[block.cell] -= block.bytes;
      truth.temporary[block.cell] += now - block.born <= 1'000'000 ? 1 : 0;
    }
  }
  history.end += 2;
  return history;
}

// All that is promised is that a round sees everything up to its horizon. Each thread may be any
// distance beyond that.
std::string RecordInAnyOrder(History history) {
  FakeProcess process(kThreads);
  for (uint64_t horizon = 0; horizon < history.end;) {
    horizon =
        std::min(history.end, horizon + *rc::gen::inRange(history.end / 20 + 1, history.end + 1));
    for (uint32_t ring = 0; ring < kThreads; ++ring) {
      const uint64_t reach = horizon + *rc::gen::inRange<uint64_t>(0, history.end);
      for (auto& events = history.threads[ring]; !events.empty() && events[0].time <= reach;
           events.pop_front()) {
        const Event& event = events[0];
        if (event.kind == RecordKind::kAllocation) {
          process.Allocate(ring, event.time, event.address, event.bytes, event.frame);
        } else {
          process.Note(ring, event.time, event.kind, event.address);
        }
      }
    }
    process.RunRound(horizon);
    if (*rc::gen::arbitrary<bool>()) process.Flush();
  }
  return process.Finish(history.end);
}

RC_GTEST_PROP(Counting, AgreesWithTheModelWhateverTheOrderOfArrival, ()) {
  const History history = AnyHistory();
  const capture::Model model = testing::ReadBytes(RecordInAnyOrder(history)).value();
  Figures found;
  for (const capture::CellId id : model.cells.ids()) {
    const capture::Cell& cell = model.cells[id];
    const size_t index = size_t{FakeProcess::kFrames} * model.threads[cell.thread].tid() +
                         model.frames[model.stacks[cell.stack].frame].address;
    found.allocated[index] = cell.total.allocated.value;
    found.live[index] = cell.total.live.value;
    found.at_peak[index] = cell.at_process_peak.value;
    found.temporary[index] = cell.total.temporary.value;
    RC_ASSERT(cell.at_joint_peak == cell.at_process_peak);
  }
  RC_ASSERT(model.integrity == capture::Integrity::kComplete);
  RC_ASSERT(model.processes[capture::ProcessId{1}].facts.missed_frees() == 0U);
  RC_ASSERT(found.allocated == history.truth.allocated);
  RC_ASSERT(found.live == history.truth.live);
  RC_ASSERT(found.at_peak == history.truth.at_peak);
  RC_ASSERT(found.temporary == history.truth.temporary);
}

RC_GTEST_PROP(Counting, EveryPrefixOfTheCaptureIsAShorterRecording, ()) {
  const std::string file = RecordInAnyOrder(AnyHistory());
  const capture::Model whole = testing::ReadBytes(file).value();
  const auto part =
      testing::ReadBytes(file.substr(0, file.size() - *rc::gen::inRange<size_t>(1, file.size())));
  RC_PRE(part.ok());
  RC_ASSERT(part->integrity == capture::Integrity::kUnfinished);
  RC_ASSERT(part->ticks.size() <= whole.ticks.size());
  for (size_t i = 0; i < part->ticks.size(); ++i)
    RC_ASSERT(part->ticks[i].live_bytes == whole.ticks[i].live_bytes);
}

TEST(Counting, AFreeComesBeforeAReuseAtTheSameTime) {
  FakeProcess process(2);
  process.Allocate(1, 10, 64, 100, 0);
  process.Note(1, 20, RecordKind::kFree, 64);
  process.Allocate(0, 20, 64, 7, 0);
  EXPECT_EQ(testing::ReadBytes(process.Finish(30))->ticks.front().live_bytes, 7);
}

TEST(Counting, AnAddressReusedWithoutAFreeIsCountedAndFlagged) {
  FakeProcess process(1);
  process.Allocate(0, 10, 64, 100, 0);
  process.Allocate(0, 20, 64, 7, 0);
  const capture::Model model = testing::ReadBytes(process.Finish(30)).value();
  EXPECT_EQ(model.ticks.front().live_bytes, 7);
  EXPECT_EQ(model.processes[capture::ProcessId{1}].facts.missed_frees(), 1U);
}

capture::proto::Interruption InterruptionAfter(RecordKind kind, size_t bytes) {
  FakeProcess process(1);
  std::vector<uint8_t> record(bytes);
  const wire::RecordHeader header{MakeTag(kind, bytes), process.start() + 1};
  std::memcpy(record.data(), &header, sizeof header);
  process.WriteBytes(0, record);
  const capture::Model model = testing::ReadBytes(process.Finish(30)).value();
  return model.processes[capture::ProcessId{1}].facts.interruption();
}

TEST(Counting, OnlyWholeRecordsOfKnownKindsReachAConsumer) {
  constexpr size_t kWhole = sizeof(wire::CustomFreeRecord);
  constexpr auto kCorrupt = capture::proto::INTERRUPTION_CORRUPT;
  EXPECT_NE(InterruptionAfter(RecordKind::kCustomFree, kWhole), kCorrupt);
  EXPECT_EQ(InterruptionAfter(RecordKind::kCustomFree, kWhole - 8), kCorrupt);
  EXPECT_EQ(InterruptionAfter(RecordKind{200}, kWhole), kCorrupt);
}

}  // namespace
}  // namespace dowse::collector
