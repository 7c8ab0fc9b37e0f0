// Explores every way in which weakly ordered memory lets a ring's two sides run.
//
// A load may give any store that is no older than the last one which that side saw. Only if the
// store releases and the load acquires does the side also learn what the other had done by then.
#include <gtest/gtest.h>

#include <set>
#include <vector>

#include "wire/ring.h"

namespace dowse::wire {
namespace {

struct RingOrders {
  std::memory_order store_head = kStoreHead;
  std::memory_order load_head = kLoadHead;
  std::memory_order store_tail = kStoreTail;
  std::memory_order load_tail = kLoadTail;
};

// All count records.
struct RingSide {
  int done = 0;       // Written, or read.
  int published = 0;  // Its position. It has stored each smaller one that it has passed through.
  int seen = 0;       // The other's position.
  int known = 0;      // The other's work that happens before this side's next step.

  // NOLINTNEXTLINE(modernize-use-nullptr): it means a zero that the compiler wrote.
  auto operator<=>(const RingSide&) const = default;
};
using RingState = std::pair<RingSide, RingSide>;  // The writer, and the reader.

class RingModel {
 public:
  RingModel(RingOrders orders, int capacity) : orders_(orders), capacity_(capacity) {}

  bool HasRace() {
    std::vector<RingState> open{{}};
    while (!open.empty()) {
      const auto [writer, reader] = open.back();
      open.pop_back();
      if (!seen_.insert({writer, reader}).second) continue;
      const bool writes = writer.done < kRecords && writer.done - writer.seen < capacity_;
      const bool reads = reader.done < reader.seen;
      if ((writes && writer.done - capacity_ >= writer.known) ||
          (reads && reader.done >= reader.known))
        return true;
      for (const RingSide& next :
           Steps(writer, reader, writes, orders_.store_tail, orders_.load_tail))
        open.emplace_back(next, reader);
      for (const RingSide& next :
           Steps(reader, writer, reads, orders_.store_head, orders_.load_head))
        open.emplace_back(writer, next);
    }
    return false;
  }

  bool has_finished() const {
    return std::ranges::any_of(
        seen_, [](const RingState& state) { return state.second.done == kRecords; });
  }

 private:
  static constexpr int kRecords = 9;

  static std::vector<RingSide> Steps(RingSide own, RingSide other, bool may_work,
                                     std::memory_order others_store, std::memory_order load) {
    const bool synchronises =
        others_store != std::memory_order_relaxed && load != std::memory_order_relaxed;
    std::vector<RingSide> steps{{own.done, own.done, own.seen, own.known}};
    if (may_work) steps.push_back({own.done + 1, own.published, own.seen, own.known});
    for (int value = own.seen; value <= other.published; ++value)
      steps.push_back({own.done, own.published, value, synchronises ? value : own.known});
    return steps;
  }

  RingOrders orders_;
  int capacity_;
  std::set<RingState> seen_;
};

TEST(RingOrder, NoRecordIsReadAndWrittenAtOnce) {
  for (int capacity = 1; capacity <= 4; ++capacity) {
    RingModel model({}, capacity);
    EXPECT_FALSE(model.HasRace());
    EXPECT_TRUE(model.has_finished());
  }
}

TEST(RingOrder, EachOrderIsNeeded) {
  for (const auto order : {&RingOrders::store_head, &RingOrders::load_head, &RingOrders::store_tail,
                           &RingOrders::load_tail}) {
    RingOrders orders;
    orders.*order = std::memory_order_relaxed;
    EXPECT_TRUE(RingModel(orders, 2).HasRace());
  }
}

}  // namespace
}  // namespace dowse::wire
