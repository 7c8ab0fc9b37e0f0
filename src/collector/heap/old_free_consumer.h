// Counts the frees of one process's blocks from before the attach. Each becomes a block of the heap
// HeapId::kReplaced, which is never freed.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>

#include "collector/common/clock.h"
#include "collector/counting/consumer.h"
#include "collector/heap/replacement_finder.h"
#include "wire/records.h"
#include "wire/shared_memory.h"

namespace dowse::collector {

class OldFreeConsumer final : public Consumer {
 public:
  OldFreeConsumer(const ProcessHeap& malloc_heap, const wire::Header& header, const Clock& clock,
                  Aggregator& aggregator, const capture::StackTree& tree)
      : header_(header),
        clock_(clock),
        aggregator_(aggregator),
        heap_(aggregator.Open(malloc_heap.process, capture::HeapId::kReplaced)),
        finder_(malloc_heap, aggregator, tree) {}

  bool Take(const wire::OldFreeRecord& record, const Origin& origin);

  void Flush() override { Settle(/*is_last=*/false); }
  void BeforeDump() override { Settle(/*is_last=*/true); }
  void EndFile() override { Settle(/*is_last=*/true); }
  void CarryOver(const NewIds& ids) override;
  void Close() override;
  void Describe(capture::proto::Process& facts) const override;
  uint64_t held_bytes() const override;

 private:
  void Settle(bool is_last);
  bool Place(const OldFree& free, bool may_wait);
  void Count(const OldFree& free);
  bool is_glibc() const { return header_.has_other_allocator == 0; }

  const wire::Header& header_;
  const Clock& clock_;
  Aggregator& aggregator_;
  ProcessHeap heap_;
  ReplacementFinder finder_;
  std::deque<OldFree> waiting_;                             // For a replacement to show itself.
  absl::flat_hash_set<capture::StackId> unmatched_stacks_;  // None did, so theirs no longer wait.
  uint64_t taken_ = 0;
  uint64_t taken_when_learned_ = 0;
  uint64_t next_learning_ns_ = 0;
};

}  // namespace dowse::collector
