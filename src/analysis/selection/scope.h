// A selection, applied to one capture.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/selection/selection.h"
#include "base/status.h"
#include "capture/model.h"

namespace dowse::analysis {

struct TimePoint {
  uint64_t time_ns;
  double live_bytes;
  double most_live_bytes;  // Since the previous point.
};

// It may still have had an allocator that the agent could not see.
bool HasAgent(const capture::proto::Process& facts);

class Scope {
 public:
  // Fails if a pid or thread is not in the capture, or a pattern is malformed.
  static Result<Scope> Of(const capture::Model& model, Selection selection);

  const capture::Model& model() const { return *model_; }
  const Selection& selection() const { return selection_; }

  bool Has(capture::ProcessId process) const { return processes_[IndexOf(process)]; }
  bool Has(capture::CellId cell) const {
    return cells_[IndexOf(cell)] && model_->cells[cell].heap == heap_;
  }
  bool HasButForHeap(capture::CellId cell) const {
    return cells_[IndexOf(cell)] && HoldsBlocks(model_->cells[cell].heap);
  }
  bool Has(const capture::Tick& tick) const {
    return tick.time_ns >= selection_.from_ns.value_or(0) &&
           tick.time_ns <= selection_.to_ns.value_or(UINT64_MAX);
  }

  bool Has(capture::ThreadId thread) const {
    return threads_[IndexOf(thread)] && Has(capture::ProcessId{model_->threads[thread].process()});
  }
  // A mark need only overlap the span.
  bool Has(const capture::Event& event) const;
  capture::HeapId heap() const { return heap_; }

  // The same selection, with the program's own mappings in the place of the heap.
  Scope ForMappings() const { return ForHeap(capture::HeapId::kMappings); }

  // Likewise, for what the selected stacks have replaced of the memory from before an attach.
  Scope ForReplaced() const { return ForHeap(capture::HeapId::kReplaced); }

  // Whether the figure was recorded at all.
  bool Knows(Metric metric) const;
  bool Knows(Metric metric, capture::ProcessId process) const;

  bool IsVisible(capture::ProcessId process) const { return visible_[IndexOf(process)]; }

  // False if the heap of none of the processes could be seen.
  bool IsVisible() const;
  bool IsExact() const;

  // The selected live bytes at every tick of the recording.
  const std::vector<TimePoint>& Timeline() const;

  // The changes of every cell, selected or not. It lasts until the next call.
  const Table<capture::CellId, capture::Counters>& SumOfTicks(uint64_t from_ns,
                                                              uint64_t to_ns) const;

  // Blocks by bucket. It needs Detail::kEveryTick.
  std::array<int64_t, capture::kBucketCount> Histograms() const;

 private:
  // A pass over a long capture's ticks is slow, and a report asks the same several times.
  struct Memo {
    std::optional<std::vector<TimePoint>> timeline;
    std::optional<std::pair<uint64_t, uint64_t>> span;
    Table<capture::CellId, capture::Counters> sums;
  };

  Scope ForHeap(capture::HeapId heap) const;
  std::vector<TimePoint> MakeTimeline() const;

  const capture::Model* model_ = nullptr;
  Selection selection_;
  bool is_released_in_bulk_ = false;
  capture::HeapId heap_{};
  std::vector<bool> processes_;
  std::vector<bool> threads_;
  std::vector<bool> cells_;
  std::vector<bool> visible_;
  std::shared_ptr<Memo> memo_ = std::make_shared<Memo>();
};

// If not, its heap is unknown rather than empty, unless allocations have been seen after all.
bool SeesMalloc(const capture::proto::Start& start, const capture::proto::Process& facts);

// Null if the process lacks its functions.
const capture::proto::PatchedAllocator* PoolIn(const capture::proto::Process& facts,
                                               const std::string& name);

// Nothing then tells which blocks of that heap are live.
bool IsReleasedInBulk(const capture::Model& model, const std::string& heap);
bool NeedsFrees(Metric metric);

// What to show of that heap if the user has not said.
Metric DefaultMetric(const capture::Model& model, const std::string& heap);

}  // namespace dowse::analysis
