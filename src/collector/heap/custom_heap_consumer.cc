#include "collector/heap/custom_heap_consumer.h"

namespace dowse::collector {

void CustomHeapConsumer::Define(uint64_t index, capture::HeapId id) {
  if (!heaps_.contains(id)) heaps_.emplace(id, aggregator_.Open(process_, id));
  by_index_[index] = &heaps_.at(id);
}

void CustomHeapConsumer::DefinePool(const patching::Pool& pool, capture::HeapId id) {
  const uint64_t index = wire::kFirstPoolHeap + pools_.size();
  pools_[index] = &pool;
  Define(index, id);
}

ProcessHeap* CustomHeapConsumer::Find(uint32_t index) {
  const auto found = by_index_.find(index);
  if (found != by_index_.end()) return found->second;
  ++undefined_uses_;
  return nullptr;
}

bool CustomHeapConsumer::Take(const wire::CustomAllocationRecord& record, const Origin& origin) {
  if (ProcessHeap* heap = Find(record.heap)) {
    aggregator_.Allocate(*heap, record.id, record.size,
                         aggregator_.CellFor(*heap, origin.thread.owner, origin.stack));
    // Its blocks would only pile up.
    if (const auto pool = pools_.find(record.heap);
        pool != pools_.end() && !pool->second->has_free())
      aggregator_.Free(*heap, record.id);
  }
  return true;
}

bool CustomHeapConsumer::Take(const wire::CustomFreeRecord& record, const Origin& /*origin*/) {
  if (ProcessHeap* heap = Find(record.heap);
      heap != nullptr && !aggregator_.Free(*heap, record.id) && !pools_.contains(record.heap))
    ++unmatched_frees_;
  return true;
}

uint64_t CustomHeapConsumer::flaws() const {
  uint64_t flaws = undefined_uses_;
  for (const auto& [id, heap] : heaps_) flaws += heap.missed_frees;
  for (const auto& [index, pool] : pools_) flaws -= by_index_.at(index)->missed_frees;
  return flaws;
}

void CustomHeapConsumer::Flush() {
  for (auto& [id, heap] : heaps_) aggregator_.FlushPeak(heap);
}

void CustomHeapConsumer::CarryOver(const NewIds& ids) {
  for (auto& [id, heap] : heaps_) aggregator_.CarryOver(heap, {}, ids);
}

void CustomHeapConsumer::Close() {
  for (auto& [id, heap] : heaps_) aggregator_.Close(heap);
}

void CustomHeapConsumer::Describe(capture::proto::Process& facts) const {
  facts.set_unmatched_frees(unmatched_frees_);
  for (capture::proto::PatchedAllocator& allocator : *facts.mutable_allocators()) {
    for (const auto& [index, pool] : pools_) {
      if (pool->name == allocator.name())
        allocator.set_reuses_blocks(by_index_.at(index)->missed_frees != 0);
    }
  }
}

uint64_t CustomHeapConsumer::held_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [id, heap] : heaps_) bytes += heap.blocks.Measure().bytes;
  return bytes;
}

}  // namespace dowse::collector
