// Counts the blocks of the heaps that one process has registered through the API, and of the pools
// that the user has named.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>

#include "collector/counting/consumer.h"
#include "patching/pool.h"
#include "wire/records.h"

namespace dowse::collector {

class CustomHeapConsumer final : public Consumer {
 public:
  CustomHeapConsumer(capture::ProcessId process, Aggregator& aggregator)
      : process_(process), aggregator_(aggregator) {}

  // `index` is the agent's number for the heap.
  void Define(uint64_t index, capture::HeapId id);

  // Call this for each pool in turn. The pool must outlive this.
  void DefinePool(const patching::Pool& pool, capture::HeapId id);

  bool Take(const wire::CustomAllocationRecord& record, const Origin& origin);
  bool Take(const wire::CustomFreeRecord& record, const Origin& origin);

  const std::map<capture::HeapId, ProcessHeap>& heaps() const { return heaps_; }

  // Blocks in heaps that were never defined, and blocks allocated twice.
  uint64_t flaws() const;

  void Flush() override;
  void CarryOver(const NewIds& ids) override;
  void Close() override;
  void Describe(capture::proto::Process& facts) const override;
  uint64_t held_bytes() const override;

 private:
  ProcessHeap* Find(uint32_t index);

  capture::ProcessId process_;
  Aggregator& aggregator_;
  std::map<capture::HeapId, ProcessHeap> heaps_;
  absl::flat_hash_map<uint64_t, ProcessHeap*> by_index_;
  std::map<uint64_t, const patching::Pool*> pools_;  // By index.
  uint64_t undefined_uses_ = 0;
  uint64_t unmatched_frees_ = 0;
};

}  // namespace dowse::collector
