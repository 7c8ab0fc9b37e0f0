// A selection, applied to one capture.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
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
    return cells_[IndexOf(cell)] && model_->cells[cell].heap != capture::HeapId::kMappings;
  }
  bool Has(const capture::Tick& tick) const {
    return tick.time_ns >= selection_.from_ns.value_or(0) &&
           tick.time_ns <= selection_.to_ns.value_or(UINT64_MAX);
  }

  bool Has(capture::ThreadId thread) const {
    return threads_[IndexOf(thread)] && Has(capture::ProcessId{model_->threads[thread].process()});
  }
  bool Has(const capture::Event& event) const {
    const uint64_t time_ns = std::max<int64_t>(event.time_ns, 0);
    return Has(event.thread) && time_ns >= selection_.from_ns.value_or(0) &&
           time_ns <= selection_.to_ns.value_or(UINT64_MAX);
  }
  capture::HeapId heap() const { return heap_; }

  // The same selection, with the program's own mappings in the place of the heap.
  Scope ForMappings() const {
    Scope scope = *this;
    scope.heap_ = capture::HeapId::kMappings;
    return scope;
  }

  // Whether the figure was recorded at all.
  bool Knows(Metric metric) const;
  bool Knows(Metric metric, capture::ProcessId process) const;

  bool IsVisible(capture::ProcessId process) const { return visible_[IndexOf(process)]; }

  // False if the heap of none of the processes could be seen.
  bool IsVisible() const;
  bool IsExact() const;

  // The selected live bytes at every tick of the recording.
  std::vector<TimePoint> Timeline() const;

  // Blocks by bucket. It needs Detail::kEveryTick.
  std::array<int64_t, capture::kBucketCount> Histograms() const;

 private:
  const capture::Model* model_ = nullptr;
  Selection selection_;
  capture::HeapId heap_{};
  std::vector<bool> processes_;
  std::vector<bool> threads_;
  std::vector<bool> cells_;
  std::vector<bool> visible_;
};

// If not, its heap is unknown rather than empty, unless allocations have been seen after all.
bool SeesMalloc(const capture::proto::Start& start, const capture::proto::Process& facts);

}  // namespace dowse::analysis
