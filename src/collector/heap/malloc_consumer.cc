#include "collector/heap/malloc_consumer.h"

#include <utility>

namespace dowse::collector {
namespace {

// No thread has these labels, so the next repeat looks its cell up.
constexpr capture::LabelSetId kCellIsStale{UINT32_MAX};

}  // namespace

bool MallocConsumer::Allocate(const wire::AllocationRecord& record, RingState& ring,
                              const Origin& origin, capture::StackId native) {
  if (record.memo_slot >= wire::kMemoSlots) return false;
  const Owner& owner = origin.thread.owner;
  const capture::CellId cell = aggregator_.CellFor(heap_, owner, origin.stack);
  ring.memo_.resize(wire::kMemoSlots);
  ring.memo_[record.memo_slot] = {native, native == origin.stack ? owner.labels : kCellIsStale, 0,
                                  cell};
  aggregator_.Allocate(heap_, record.header.operand(), record.size, cell);
  return true;
}

void MallocConsumer::Allocate(const wire::StackCopyRecord& record, const Origin& origin) {
  aggregator_.Allocate(heap_, record.address, record.size,
                       aggregator_.CellFor(heap_, origin.thread.owner, origin.stack));
}

void MallocConsumer::BeginRealloc(const wire::RecordHeader& record, RingState& ring) {
  ring.reallocated_time_ = record.time;
  const auto freed = aggregator_.FreeForNow(heap_, record.operand());
  // An interpreter's realloc and the one that it calls both tell of it.
  if (std::exchange(ring.reallocated_address_, record.operand()) != record.operand() || freed)
    ring.reallocated_ = freed;
}

void MallocConsumer::UndoRealloc(const wire::RecordHeader& record, RingState& ring) {
  if (ring.reallocated_ && ring.reallocated_address_ == record.operand())
    aggregator_.UndoFree(heap_, record.operand(), *ring.reallocated_);
  ring.reallocated_.reset();
}

void MallocConsumer::CarryOver(const NewIds& ids) {
  std::vector<capture::CellId*> cells;
  for (RingState& ring : rings_) {
    for (RingState::MemoEntry& known : ring.memo_)
      known = {ids.tables.Keep(known.stack), kCellIsStale, 0, known.cell};
    if (ring.reallocated_) cells.push_back(&ring.reallocated_->block.cell);
  }
  aggregator_.CarryOver(heap_, cells, ids);
}

void MallocConsumer::Describe(capture::proto::Process& facts) const {
  facts.set_end_ns(end_ns_);
  facts.set_missed_frees(heap_.missed_frees);
  facts.set_heap_samples(heap_.samples);
}

uint64_t MallocConsumer::held_bytes() const {
  uint64_t bytes = sizeof *this;
  for (const RingState& ring : rings_) bytes += ring.memo_.size() * sizeof(RingState::MemoEntry);
  return bytes;
}

}  // namespace dowse::collector
