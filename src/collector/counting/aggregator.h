// The counting: allocations and frees go in, in the order of time; ticks and peaks come out.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <span>
#include <tuple>
#include <vector>

#include "base/ids.h"
#include "capture/capture.pb.h"
#include "capture/stack_tree.h"
#include "capture/tick_rows.h"
#include "collector/counting/live_blocks.h"
#include "collector/counting/peak_tracker.h"
#include "collector/counting/spike_watch.h"
#include "collector/counting/weight.h"

namespace dowse::collector {

inline constexpr uint32_t kMaxCells = 6'000'000;

// Whom a sample is charged to, besides its stack.
struct Owner {
  capture::ThreadId thread{};
  capture::LabelSetId labels{};
};

using CellKey = std::tuple<capture::ThreadId, capture::LabelSetId, capture::StackId>;

// One heap, over all running processes.
struct JointHeap {
  PeakTracker peak;
  double live_bytes = 0;
  double most_live_bytes = 0;  // In the present tick.
};

// One heap of one process.
struct ProcessHeap {
  double MeanInterval() const { return interval_sum > 0 ? interval_sum / allocated_bytes : 0; }

  capture::ProcessId process;
  capture::HeapId id;
  JointHeap* joint;
  LiveBlocks blocks;
  absl::flat_hash_map<CellKey, capture::CellId> cells;
  PeakTracker peak;
  double live_bytes = 0;
  double allocated_bytes = 0;
  double interval_sum = 0;  // Over all bytes allocated.
  uint64_t missed_frees = 0;
  uint64_t samples = 0;
};

struct FreedBlock {
  Block block;
  uint64_t time_ns;
};

class Aggregator {
 public:
  // New cells, ticks and peaks are added to `update`.
  Aggregator(capture::proto::Update& update, capture::StackTree& tree, uint64_t seed);

  // Time never runs backwards; a record that comes late counts as happening now.
  void AdvanceTo(uint64_t time_ns) {
    if (time_ns > tick_end_ns_) [[unlikely]] {
      StartTick(time_ns);
    }
    now_ns_ = std::max(now_ns_, time_ns);
  }
  uint64_t now_ns() const { return now_ns_; }

  ProcessHeap Open(capture::ProcessId process, capture::HeapId id) {
    return {process, id, &joint_[id]};
  }

  capture::CellId CellFor(ProcessHeap& heap, Owner owner, capture::StackId stack) {
    const auto found = heap.cells.find({owner.thread, owner.labels, stack});
    return found != heap.cells.end() ? found->second : AddCell(heap, owner, stack);
  }

  void Allocate(ProcessHeap& heap, uint64_t address, wire::SampledSize size, capture::CellId cell);
  // Returns whether there was such a block.
  bool Free(ProcessHeap& heap, uint64_t address);

  // For a realloc, whose free is reported before it is known to succeed.
  std::optional<FreedBlock> FreeForNow(ProcessHeap& heap, uint64_t address);
  void UndoFree(ProcessHeap& heap, uint64_t address, const FreedBlock& freed);

  // Drops live blocks at random, so that the rest are a fair sample at that interval, which must be
  // a power of two. The estimates keep their expected values, and their variances grow.
  void Thin(ProcessHeap& heap, uint64_t interval);

  // The process has ended, and no longer counts towards the joint peak. Returns the time.
  uint64_t Close(ProcessHeap& heap);

  // For a new file: forgets all cells and peaks, and what has not been flushed. Then carry each
  // open heap over, which enters its live blocks again. `others` are cells that are kept
  // elsewhere, and `keep` gives the new ids of a cell that is still needed.
  void StartOver();
  void CarryOver(ProcessHeap& heap, std::span<capture::CellId* const> others,
                 const std::function<CellKey(const CellKey&)>& keep);

  // Whether it has freed a block that it had kept for a while.
  bool TurnsOver(capture::CellId cell) const { return cells_[cell].turns_over; }

  // Roughly, with the heaps' tables of them.
  uint64_t cell_bytes() const { return cells_.size() * (sizeof(Cell) + 2 * sizeof(CellKey)); }
  size_t cell_count() const { return cells_.size(); }

  double live_bytes() const { return malloc_.live_bytes; }
  bool HasMuchToFlush() const;
  void FlushPeak(ProcessHeap& heap);
  void Flush();

 private:
  struct Cell {
    capture::Estimate valued;  // Live bytes, by the half of the samples that values peaks.
    PeakTracker::Memory at_process_peak;
    PeakTracker::Memory at_joint_peak;
    uint32_t row = 0;  // In the present tick, counted from one.
    bool turns_over = false;
  };

  capture::CellId AddCell(ProcessHeap& heap, Owner owner, capture::StackId stack);
  capture::TickRow& RowOf(capture::CellId cell);
  capture::TickRow& ChangeLive(ProcessHeap& heap, const Block& block, const Weight& weight,
                               double sign);
  void DrawHalves(Block& block, const Weight& weight);
  void Admit(ProcessHeap& heap, uint64_t address, Block block, const Weight& weight);
  void Retire(ProcessHeap& heap, const Block& block, const Weight& weight, uint64_t time_ns,
              double sign);
  void Replace(ProcessHeap& heap, const Block& missed);
  void StartTick(uint64_t time_ns);
  void EndTickEarly();
  void EndTick(uint64_t time_ns);

  capture::proto::Update& update_;
  capture::StackTree& tree_;
  std::minstd_rand random_;
  Table<capture::CellId, Cell> cells_;
  int64_t last_cell_stack_ = 0;
  std::map<capture::HeapId, JointHeap> joint_;
  JointHeap& malloc_ = joint_[capture::HeapId::kMalloc];
  std::vector<capture::TickRow> rows_;
  size_t unflushed_rows_ = 0;
  uint64_t now_ns_ = 0;
  uint64_t tick_end_ns_ = 0;

  double written_live_bytes_ = 0;
  SpikeWatch spikes_;
};

}  // namespace dowse::collector
