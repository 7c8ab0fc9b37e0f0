#include "formats/imported_heap.h"

#include <algorithm>
#include <random>
#include <utility>

#include "capture/tick_rows.h"

namespace dowse::formats {
namespace {

using capture::CellId;
using capture::HeapId;
using capture::ProcessId;

constexpr size_t kMostRowsAtOnce = 128 << 10;

// Gathers changes into ticks.
class TickWriter {
 public:
  TickWriter(size_t cells, capture::proto::Update& update, const std::function<void()>& flush)
      : row_numbers_(cells), update_(update), flush_(flush) {}

  void Add(const HeapChange& change) {
    uint32_t& number = row_numbers_[change.cell];
    if (number == 0) {
      rows_.push_back({change.cell});
      number = rows_.size();
    }
    rows_[number - 1].counters += change.counters;
    if (change.bucket < capture::kBucketCount)
      rows_[number - 1].histograms.Add(change.bucket, change.bucket_blocks);
  }

  bool is_full() const { return rows_.size() >= kMostRowsAtOnce; }

  void End(uint64_t time_ns, double live_bytes, double most_live_bytes) {
    capture::proto::Tick& tick = *update_.add_ticks();
    tick.set_time_ns(time_ns);
    tick.set_live_bytes(live_bytes);
    tick.set_most_live_bytes(most_live_bytes);
    capture::WriteRows(rows_, random_, tick);
    for (const capture::TickRow& row : rows_) row_numbers_[row.cell] = 0;
    if ((unflushed_ += rows_.size() + 1) >= kMostRowsAtOnce) {
      unflushed_ = 0;
      flush_();
    }
    rows_.clear();
  }

 private:
  Table<CellId, uint32_t> row_numbers_;
  std::vector<capture::TickRow> rows_;
  std::minstd_rand random_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): one file gives one capture
  size_t unflushed_ = 0;
  capture::proto::Update& update_;
  const std::function<void()>& flush_;
};

}  // namespace

void ImportedHeap::AddTotals(CellId cell, const CellTotals& totals) {
  cells_[cell].has_totals = true;
  cells_[cell].totals += totals;
}

void ImportedHeap::AddPeak(const capture::proto::Peak& peak) {
  capture::proto::Peak& kept = peaks_[{ProcessId{peak.process()}, HeapId{peak.heap()}}];
  kept.set_time_ns(peak.time_ns());
  kept.set_rival_bytes(peak.rival_bytes());
  kept.set_highest_bytes(peak.highest_bytes());
}

uint64_t ImportedHeap::Write(Processes& processes, capture::proto::Update& update,
                             const std::function<void()>& flush) {
  if (!std::ranges::is_sorted(changes_, {}, &HeapChange::time_ns))
    std::ranges::stable_sort(changes_, {}, &HeapChange::time_ns);
  for (const HeapChange& change : changes_) {
    capture::proto::Process& facts = processes[cells_[change.cell].process];
    if (facts.end_ns() != 0) facts.set_end_ns(std::max(facts.end_ns(), change.time_ns));
  }
  SettleTotals();
  WriteTicks(processes, update, flush);
  if (peaks_.empty()) FindShares();
  WritePeaks(update, flush);
  return changes_.empty() ? 0 : changes_.back().time_ns;
}

// A cell's last change makes up the difference.
void ImportedHeap::SettleTotals() {
  Table<CellId, HeapChange*> last(cells_.size());
  for (HeapChange& change : changes_) {
    Cell& cell = cells_[change.cell];
    if (!cell.has_totals) continue;
    const capture::Counters& made = change.counters;
    cell.totals.counters +=
        {-made.allocated, -made.allocations, -made.live, -made.temporary, -made.live_blocks};
    last[change.cell] = &change;
  }
  for (const CellId id : cells_.ids()) {
    if (last[id] != nullptr) last[id]->counters += cells_[id].totals.counters;
  }
}

void ImportedHeap::WriteTicks(const Processes& processes, capture::proto::Update& update,
                              const std::function<void()>& flush) {
  constexpr uint64_t kShortestTick = 100'000;
  constexpr uint64_t kLongestTick = 200'000'000;
  std::multimap<uint64_t, ProcessId> endings;
  for (const ProcessId id : processes.ids()) {
    if (processes[id].end_ns() != 0) endings.emplace(processes[id].end_ns(), id);
  }
  TickWriter ticks(cells_.size(), update, flush);
  const Level& malloc = levels_[{}];
  std::vector<Level*> moved;
  double most_live = 0;
  uint64_t tick_start_ns = changes_.empty() ? 0 : changes_[0].time_ns;
  for (size_t done = 0; done < changes_.size();) {
    const HeapChange& change = changes_[done++];
    for (; !endings.empty() && endings.begin()->first < change.time_ns;
         endings.erase(endings.begin())) {
      const ProcessId ended = endings.begin()->second;
      for (auto own = levels_.lower_bound({ended, {}});
           own != levels_.end() && own->first.first == ended; ++own)
        levels_[{{}, own->first.second}].live -= own->second.live;
    }
    const Cell& cell = cells_[change.cell];
    for (const ProcessId process : {cell.process, ProcessId{}}) {
      moved.push_back(&levels_[{process, cell.heap}]);
      moved.back()->live += change.counters.live.value;
    }
    ticks.Add(change);
    const uint64_t next_ns = done < changes_.size() ? changes_[done].time_ns : UINT64_MAX;
    if (has_single_blocks_ || next_ns != change.time_ns) {
      for (Level* level : moved) {
        if (level->live > level->highest) *level = {level->live, level->live, done};
      }
      moved.clear();
      most_live = std::max(most_live, malloc.live);
    }
    const uint64_t tick_ns =
        has_single_blocks_ ? std::clamp(tick_start_ns / 64, kShortestTick, kLongestTick) : 0;
    // Readers tell by a tick's time whether a process had ended.
    const bool passes_ending = !endings.empty() && endings.begin()->first < next_ns;
    if (next_ns - tick_start_ns > tick_ns || passes_ending || ticks.is_full()) {
      ticks.End(change.time_ns, malloc.live, std::exchange(most_live, malloc.live));
      tick_start_ns = next_ns;
    }
  }
}

void ImportedHeap::FindShares() {
  for (const CellId id : cells_.ids()) cells_[id].totals = {};
  for (size_t i = 0; i < changes_.size(); ++i) {
    Cell& cell = cells_[changes_[i].cell];
    const capture::Estimate& live = changes_[i].counters.live;
    if (i < levels_[{cell.process, cell.heap}].highest_after) cell.totals.at_process_peak += live;
    if (i < levels_[{{}, cell.heap}].highest_after) cell.totals.at_joint_peak += live;
  }
  for (const auto& [key, level] : levels_) {
    if (level.highest_after != 0)
      peaks_[key].set_time_ns(changes_[level.highest_after - 1].time_ns);
  }
}

void ImportedHeap::WritePeaks(capture::proto::Update& update, const std::function<void()>& flush) {
  std::map<HeapKey, std::vector<CellId>> members;
  for (const CellId id : cells_.ids()) {
    const Cell& cell = cells_[id];
    if (cell.totals.at_process_peak.value != 0) members[{cell.process, cell.heap}].push_back(id);
    if (cell.totals.at_joint_peak.value != 0) members[{{}, cell.heap}].push_back(id);
  }
  for (const auto& [key, ids] : members) {
    if (!peaks_.contains(key)) continue;
    capture::proto::Peak* peak = nullptr;
    int64_t previous = 0;
    for (const CellId id : ids) {
      if (peak == nullptr || peak->bytes_size() == kMostRowsAtOnce) {
        if (peak != nullptr) flush();
        peak = &(*update.add_peaks() = peaks_[key]);
        peak->set_process(IndexOf(key.first));
        peak->set_heap(IndexOf(key.second));
        previous = 0;
      }
      const CellTotals& totals = cells_[id].totals;
      const capture::Estimate& share =
          key.first == ProcessId{} ? totals.at_joint_peak : totals.at_process_peak;
      peak->add_cell_steps(IndexOf(id) - std::exchange(previous, IndexOf(id)));
      peak->add_bytes(share.value);
      peak->add_variances(share.variance);
    }
  }
}

}  // namespace dowse::formats
