#include "collector/processes/record_merger.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "arch/pages.h"

namespace dowse::collector {
namespace {

// Restores a heap, earliest first, after its top has changed.
void SiftDown(std::span<Run*> heap) {
  for (size_t at = 0, child = 1; child < heap.size(); at = child, child = 2 * at + 1) {
    if (child + 1 < heap.size() && heap[child + 1]->order < heap[child]->order) ++child;
    if (heap[at]->order <= heap[child]->order) return;
    std::swap(heap[at], heap[child]);
  }
}

}  // namespace

bool RecordMerger::Gather(std::span<Pipeline* const> pipelines, uint64_t horizon) {
  runs_.clear();
  const Round round{horizon, pipelines.size(), arena_.emplace(buffer_.get(), kArenaBytes), pool_,
                    runs_};
  bool is_drained = true;
  for (Pipeline* pipeline : pipelines) {
    const uint64_t answered_before = pipeline->stacks().requests_answered();
    is_drained = pipeline->Gather(round) && is_drained;
    requests_answered_ += pipeline->stacks().requests_answered() - answered_before;
  }
  std::ranges::sort(runs_, {}, &Run::order);
  queue_.clear();
  for (Run& run : runs_) queue_.push_back(&run);
  return is_drained;
}

void RecordMerger::ReplaySome(uint64_t limit) {
  if (queue_.size() > 1) limit = std::min(limit, queue_[1]->order);
  if (queue_.size() > 2) limit = std::min(limit, queue_[2]->order);
  if (!queue_[0]->pipeline->Replay(*queue_[0], limit)) {
    queue_[0] = queue_.back();
    queue_.pop_back();
  }
  SiftDown(queue_);
  if (queue_.empty()) arena_.reset();
}

void RecordMerger::GiveBackMemory() {
  void* start = buffer_.get();
  size_t bytes = kArenaBytes;
  std::align(kPageBytes, kPageBytes, start, bytes);
  madvise(start, bytes - bytes % kPageBytes, MADV_DONTNEED);
  pool_ = {};
}

}  // namespace dowse::collector
