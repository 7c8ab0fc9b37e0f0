// Where one process's time samples go, whoever takes them.
#pragma once

#include <cstdint>

#include "capture/event_log.h"
#include "capture/stack_tree.h"
#include "capture/waits.h"
#include "collector/counting/aggregator.h"

namespace dowse::collector {

class TimeSamples {
 public:
  // They share the cells of `heap`, which is malloc's.
  TimeSamples(Aggregator& aggregator, ProcessHeap& heap, capture::StackTree& tree,
              capture::EventLog& event_log)
      : aggregator_(aggregator), heap_(heap), tree_(tree), event_log_(event_log) {}

  // The stack of time that has no real one, or that needs a remark below `caller`. It replaces the
  // mark of a wait.
  capture::StackId Marked(capture::proto::Cut mark, capture::StackId caller = {}) {
    if (capture::IsWaitMark(IndexOf(tree_.RowOf(caller).second)))
      caller = tree_.RowOf(caller).first;
    return tree_.Extend(caller, capture::StackTree::FrameOf(mark));
  }

  capture::CellId CellFor(Owner owner, capture::StackId stack) {
    return aggregator_.CellFor(heap_, owner, stack);
  }

  void Add(capture::CellId cell, capture::proto::Samples::Kind kind, int64_t time_ns,
           uint64_t nanoseconds) {
    event_log_.AddSample(cell, kind, time_ns, nanoseconds);
  }

  // The time of the record that is being counted.
  int64_t now_ns() const { return static_cast<int64_t>(aggregator_.now_ns()); }

 private:
  Aggregator& aggregator_;
  ProcessHeap& heap_;
  capture::StackTree& tree_;
  capture::EventLog& event_log_;
};

}  // namespace dowse::collector
