// A selection, applied to one capture.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "analysis/selection.h"
#include "base/status.h"
#include "capture/model.h"

namespace dowse::analysis {

struct TimePoint {
  uint64_t time_ns;
  double live_bytes;
  double most_live_bytes;  // Since the previous point.
};

class Scope {
 public:
  // Fails if a pid or thread is not in the capture, or a pattern is malformed.
  static Result<Scope> Of(const capture::Model& model, Selection selection);

  const capture::Model& model() const { return *model_; }
  const Selection& selection() const { return selection_; }

  bool Has(capture::ProcessId process) const { return processes_[IndexOf(process)]; }
  bool Has(capture::CellId cell) const { return cells_[IndexOf(cell)]; }
  bool Has(const capture::Tick& tick) const {
    return tick.time_ns >= selection_.from_ns.value_or(0) &&
           tick.time_ns <= selection_.to_ns.value_or(UINT64_MAX);
  }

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
  std::vector<bool> processes_;
  std::vector<bool> cells_;
  std::vector<bool> visible_;
};

}  // namespace dowse::analysis
