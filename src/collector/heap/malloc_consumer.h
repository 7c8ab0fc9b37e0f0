// Counts one process's calls of malloc and free. Every recorded allocation passes here.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "collector/counting/consumer.h"
#include "wire/records.h"

namespace dowse::collector {

class MallocConsumer final : public Consumer {
 public:
  // What one ring's earlier records have established.
  class RingState {
   public:
    // The ring has gone to a thread that starts with an empty memo.
    void ForgetMemo() { memo_.clear(); }

    // Whether the ring's record with that time began a realloc.
    bool BeganReallocAt(uint64_t time) const { return reallocated_ && reallocated_time_ == time; }

   private:
    friend MallocConsumer;

    struct MemoEntry {
      capture::StackId stack{};      // Without interpreted frames.
      capture::LabelSetId labels{};  // These two are what `cell` is for.
      uint32_t interpreted = 0;
      capture::CellId cell{};
    };

    std::vector<MemoEntry> memo_;  // By slot.
    uint64_t reallocated_time_ = 0;
    uint64_t reallocated_address_ = 0;
    std::optional<FreedBlock> reallocated_;
  };

  MallocConsumer(capture::ProcessId process, Aggregator& aggregator)
      : aggregator_(aggregator), heap_(aggregator.Open(process, capture::HeapId::kMalloc)) {}

  // It lasts as long as the consumer.
  RingState& AddRing() { return rings_.emplace_back(); }

  // In a large heap, nearly every block is a cache miss.
  [[gnu::always_inline]] void Prefetch(uint64_t address) { heap_.blocks.Prefetch(address); }

  // Those that return false have found that the record makes no sense.
  // `native` is what the agent's memo stands for, without any interpreted frames.
  bool Allocate(const wire::AllocationRecord& record, RingState& ring, const Origin& origin,
                capture::StackId native);
  void Allocate(const wire::StackCopyRecord& record, const Origin& origin);
  // `weave` adds to a stack the interpreted frames that the number `interpreted` stands for.
  template <typename Weave = std::identity>
  bool Repeat(const wire::RepeatRecord& record, RingState& ring, const Owner& owner,
              uint32_t interpreted = 0, Weave weave = {});
  void Free(uint64_t address) { aggregator_.Free(heap_, address); }
  void BeginRealloc(const wire::RecordHeader& record, RingState& ring);
  void UndoRealloc(const wire::RecordHeader& record, RingState& ring);

  // Time samples are kept in this heap's cells too.
  ProcessHeap& heap() { return heap_; }
  const ProcessHeap& heap() const { return heap_; }

  void Flush() override { aggregator_.FlushPeak(heap_); }
  void CarryOver(const NewIds& ids) override;
  void Close() override { end_ns_ = aggregator_.Close(heap_); }
  void Describe(capture::proto::Process& facts) const override;

  // Without the blocks, which the guardrail measures apart.
  uint64_t held_bytes() const override;

 private:
  Aggregator& aggregator_;
  ProcessHeap heap_;
  std::deque<RingState> rings_;
  uint64_t end_ns_ = 0;
};

template <typename Weave>
bool MallocConsumer::Repeat(const wire::RepeatRecord& record, RingState& ring, const Owner& owner,
                            uint32_t interpreted, Weave weave) {
  if (record.memo_slot >= ring.memo_.size()) return false;
  RingState::MemoEntry& known = ring.memo_[record.memo_slot];
  if (known.cell == capture::CellId{}) return false;
  if (known.labels != owner.labels || known.interpreted != interpreted) [[unlikely]] {
    known = {known.stack, owner.labels, interpreted,
             aggregator_.CellFor(heap_, owner, weave(known.stack))};
  }
  aggregator_.Allocate(heap_, record.header.operand(),
                       wire::SampledSize::Of(record.bytes, record.interval), known.cell);
  return true;
}

}  // namespace dowse::collector
