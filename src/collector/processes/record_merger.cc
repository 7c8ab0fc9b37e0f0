#include "collector/processes/record_merger.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <memory_resource>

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

bool RecordMerger::RunRound(std::span<Pipeline* const> pipelines, SysprofServer* sysprof, uint64_t horizon) {
  std::pmr::monotonic_buffer_resource arena(arena_.get(), kArenaBytes);
  bool is_drained = true;
  runs_.clear();
  for (Pipeline* pipeline : pipelines) is_drained = pipeline->Gather(horizon, arena, pool_, runs_) && is_drained;
  if (sysprof != nullptr) sysprof->Gather(horizon);
  ledger_.drainer.NoteGathered();
  Merge(sysprof);
  if (sysprof != nullptr) sysprof->CountUpTo(UINT64_MAX);
  if (ledger_.HasMuchToFlush()) flush_();
  ledger_.aggregator.AdvanceTo(ledger_.clock.Nanoseconds(horizon));
  return is_drained;
}

void RecordMerger::GiveBackMemory() {
  void* start = arena_.get();
  size_t bytes = kArenaBytes;
  std::align(wire::kPageBytes, wire::kPageBytes, start, bytes);
  madvise(start, bytes - bytes % wire::kPageBytes, MADV_DONTNEED);
  pool_ = {};
}

void RecordMerger::Merge(SysprofServer* sysprof) {
  std::ranges::sort(runs_, {}, &Run::order);
  std::vector<Run*> heap;
  for (Run& run : runs_) heap.push_back(&run);
  while (!heap.empty()) {
    uint64_t limit = heap.size() > 1 ? heap[1]->order : UINT64_MAX;
    if (heap.size() > 2) limit = std::min(limit, heap[2]->order);
    if (sysprof != nullptr) limit = std::min(limit, sysprof->CountUpTo(heap[0]->order));
    if (!heap[0]->pipeline->Replay(*heap[0], limit)) {
      heap[0] = heap.back();
      heap.pop_back();
    }
    SiftDown(heap);
    ledger_.drainer.NoteProgress();
    if (ledger_.HasMuchToFlush()) flush_();
  }
}

}  // namespace dowse::collector
