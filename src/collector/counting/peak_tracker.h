// Finds the moment when a heap held most, and what each cell held then.
//
// The highest of many noisy estimates is too high. So one half of the samples chooses the moment,
// and the other, which knows nothing of that choice, values it. The chooser also marks down noisy
// moments, so that luck does not displace a peak that was measured well. Without sampling both
// halves hold every block and the peak is exact.
//
// Large blocks are known for certain. If a heap's small blocks have only been replaced by others,
// most of the change in their estimate is noise, so it counts for little against a large block.
//
// A burst of small blocks can still be lost in the noise. BurstWatch then makes it a rival.
//
// A growing heap has a new peak at each allocation, so nothing is copied then. Instead a cell saves
// its value when it first changes after a peak.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "capture/capture.pb.h"
#include "capture/ids.h"
#include "collector/counting/burst_watch.h"

namespace dowse::collector {

class PeakTracker {
 public:
  // A cell's part in one watch.
  struct Memory {
    capture::Estimate saved;
    uint32_t generation = 0;  // `saved` is its share of this peak.
    bool is_listed = false;
  };

  struct Level {
    capture::Estimate chooser;
    double valuer = 0;
    double certain = 0;  // The part of both that is large blocks.
  };

  void BeforeChange(capture::CellId cell, Memory& memory, const capture::Estimate& current) {
    if (memory.generation == generation_) return;
    memory.saved = current;
    memory.generation = generation_;
    if (!memory.is_listed) changed_.push_back(cell);
    memory.is_listed = true;
  }

  void Add(const Level& change) {
    level_.chooser += change.chooser;
    level_.valuer += change.valuer;
    level_.certain += change.certain;
  }

  // Call it as well, for what the chooser loses in a small block.
  void NoteFree(uint64_t born_ns, const capture::Estimate& half) {
    if (born_ns <= time_ns_) gone_ += half;
  }

  // Call it as well, for each sample that is a matter of chance.
  void NoteSample(bool is_free, double variance, uint64_t now_ns) {
    variance_ += is_free ? -variance : variance;
    bursts_.Note(is_free, {(level_.chooser.value + level_.valuer) / 2, variance_}, now_ns);
  }

  void Consider(uint64_t now_ns) {
    if (level_.chooser.value > best_score_ ||
        (level_.certain > best_.certain && level_.chooser.variance + best_.chooser.variance > 0))
      ConsiderClosely(now_ns);
  }

  // A process has ended, and its part no longer counts.
  void Forget(const PeakTracker& part) {
    Add({-part.level_.chooser, -part.level_.valuer, -part.level_.certain});
    variance_ -= part.variance_;
  }

  // Adds the peak to `update` if it is new. `memory` picks this watch's part of a cell.
  template <typename Cell>
  void Flush(capture::ProcessId process, capture::HeapId heap, Table<capture::CellId, Cell>& cells,
             Memory Cell::*memory, capture::proto::Update& update);

 private:
  void ConsiderClosely(uint64_t now_ns);

  bool Outweighs(double score) const;
  bool WasSpike() const;

  // The standard deviation that turnover alone gives the change in the small blocks since the peak.
  double Noise() const;

  Level level_;
  Level best_;
  capture::Estimate gone_;  // Of the small blocks that the chooser had at the peak.
  double best_score_ = 0;
  double highest_chooser_ = 0;
  double variance_ = 0;  // By all samples.
  BurstWatch bursts_;
  double written_rival_bytes_ = 0;
  double rival_bytes_ = 0;
  uint64_t time_ns_ = 0;
  uint32_t generation_ = 1;
  uint32_t written_generation_ = 1;
  bool has_news_ = false;
  bool was_spike_ = false;
  std::vector<capture::CellId> changed_;  // Since the moment of the last peak that was written.
};

template <typename Cell>
void PeakTracker::Flush(capture::ProcessId process, capture::HeapId heap,
                        Table<capture::CellId, Cell>& cells, Memory Cell::*memory,
                        capture::proto::Update& update) {
  const bool was_spike = WasSpike();
  has_news_ |= std::exchange(was_spike_, was_spike) != was_spike;
  const BurstWatch::Burst& burst = bursts_.highest();
  const bool is_in_burst = time_ns_ >= burst.from_ns && time_ns_ <= burst.top_ns;
  const double rival_bytes = std::max(rival_bytes_, is_in_burst ? 0 : burst.most_bytes);
  has_news_ |= std::exchange(written_rival_bytes_, rival_bytes) != rival_bytes;
  if (!std::exchange(has_news_, false)) return;
  capture::proto::Peak& peak = *update.add_peaks();
  peak.set_process(IndexOf(process));
  peak.set_heap(IndexOf(heap));
  peak.set_time_ns(time_ns_);
  peak.set_rival_bytes(rival_bytes);
  peak.set_highest_bytes(highest_chooser_);
  peak.set_was_spike(was_spike);
  if (std::exchange(written_generation_, generation_) == generation_) return;

  std::ranges::sort(changed_);
  int64_t previous = 0;
  for (const capture::CellId id : changed_) {
    Memory& part = cells[id].*memory;
    part.is_listed = part.generation == generation_;
    const capture::Estimate& share = part.is_listed ? part.saved : cells[id].valued;
    peak.add_cell_steps(IndexOf(id) - std::exchange(previous, IndexOf(id)));
    peak.add_bytes(share.value);
    peak.add_variances(share.variance);
  }
  std::erase_if(changed_, [&](capture::CellId id) { return !(cells[id].*memory).is_listed; });
}

}  // namespace dowse::collector
