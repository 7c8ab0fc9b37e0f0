#include "formats/heap_history.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "formats/extras.h"

namespace dowse::formats {
namespace {

using analysis::Metric;
using capture::CellId;

class Historian {
 public:
  Historian(const analysis::Scope& scope, bool every_heap, std::span<const uint64_t> moments)
      : scope_(scope), model_(scope.model()), moments_(moments) {
    history_.totals = Table<CellId, CellTotals>(model_.cells.size());
    for (const capture::ProcessId id : model_.processes.ids()) {
      if (scope.Has(id) && scope.IsVisible(id)) ProcessHeapOf(id, scope.heap());
    }
    for (const CellId id : model_.cells.ids()) {
      const capture::Cell& cell = model_.cells[id];
      const bool is_used = cell.total.allocated.value != 0 || cell.total.allocations.value != 0 ||
                           cell.total.live.value != 0 || cell.at_process_peak.value != 0 ||
                           cell.at_joint_peak.value != 0;
      if (!is_used || !(every_heap ? scope.HasButForHeap(id) : scope.Has(id))) continue;
      cells_[id].owner = &ProcessHeapOf(cell.process, cell.heap);
      cells_[id].owner->cells.push_back(id);
    }
  }

  HeapHistory Tell() {
    const analysis::Selection& selection = scope_.selection();
    const auto take = [&](const capture::Tick& tick, auto changes) {
      for (const capture::Change& change : changes) {
        Cell& cell = cells_[change.cell];
        if (cell.owner == nullptr) continue;
        DumpBefore(*cell.owner, tick.time_ns);
        const capture::Counters& counters = change.counters;
        history_.totals[change.cell].counters +=
            scope_.Has(tick)
                ? counters
                : capture::Counters{.live = counters.live, .live_blocks = counters.live_blocks};
        if (!std::exchange(cell.has_changed, true)) cell.owner->changed.push_back(change.cell);
      }
    };
    model_.ForEachTick(take, selection.to_ns.value_or(UINT64_MAX));
    for (auto& [key, owner] : heaps_) Close(owner);
    std::ranges::stable_sort(history_.dumps, {}, &HeapDump::time_ns);
    return std::move(history_);
  }

 private:
  struct ProcessHeap {
    capture::ProcessId process;
    capture::HeapId heap;
    uint64_t end_ns;
    uint64_t peak_ns;
    std::span<const uint64_t> moments;  // Yet to come.
    std::vector<CellId> cells;
    std::vector<CellId> changed;
  };

  struct Cell {
    ProcessHeap* owner = nullptr;
    Flow flow;
    bool has_changed = false;
  };

  ProcessHeap& ProcessHeapOf(capture::ProcessId process, capture::HeapId heap) {
    const auto [entry, is_new] = heaps_.try_emplace({process, heap});
    if (!is_new) return entry->second;
    const capture::proto::Process& facts = model_.processes[process].facts;
    const analysis::Selection& selection = scope_.selection();
    const uint64_t end_ns = std::min(facts.end_ns() != 0 ? facts.end_ns() : model_.duration_ns,
                                     selection.to_ns.value_or(UINT64_MAX));
    const uint64_t peak_ns = model_.PeakOf(process, heap).time_ns;
    const bool has_peak =
        KeepsPeaks(scope_) && model_.peaks.contains({process, heap}) && peak_ns <= end_ns;
    return entry->second = {
               process,
               heap,
               end_ns,
               has_peak ? peak_ns : UINT64_MAX,
               {std::ranges::lower_bound(moments_,
                                         std::max(facts.start_ns(), selection.from_ns.value_or(0))),
                moments_.end()}};
  }

  // No tick spans a named moment, but the peak lies inside one.
  void DumpBefore(ProcessHeap& owner, uint64_t tick_ns) {
    const uint64_t limit_ns = std::min(tick_ns, owner.end_ns);
    if (!owner.moments.empty() && owner.moments[0] < limit_ns) {
      if (owner.peak_ns <= owner.moments[0]) DumpPeak(owner);
      Dump(owner, owner.moments[0], std::exchange(owner.changed, {}));
      // At the others nothing has changed, unless the peak has come between.
      owner.moments = {std::ranges::lower_bound(owner.moments, limit_ns), owner.moments.end()};
    }
    if (owner.peak_ns <= tick_ns) DumpPeak(owner);
  }

  void DumpPeak(ProcessHeap& owner) {
    const uint64_t peak_ns = std::exchange(owner.peak_ns, UINT64_MAX);
    double peak = 0;
    double live = 0;
    for (const CellId id : owner.cells) {
      peak += model_.cells[id].at_process_peak.value;
      live += model_.cells[id].total.live.value;
    }
    if (peak <= live) return;
    HeapDump dump{owner.process, owner.heap, peak_ns};
    for (const CellId id : owner.cells) {
      const capture::Cell& stored = model_.cells[id];
      capture::Counters counters = history_.totals[id].counters;
      // A sampled peak is valued by other samples than the totals are, and may not fit between
      // them.
      const double room = stored.total.allocated.value - static_cast<double>(cells_[id].flow.freed);
      const double least =
          counters.allocated.value - (stored.total.allocated.value - stored.total.live.value);
      const bool has_flow = analysis::Holds(model_, Metric::kAllocated);
      if (stored.at_process_peak.variance == 0 || !has_flow)
        counters.live.value = has_flow
                                  ? std::max(std::min(stored.at_process_peak.value, room), least)
                                  : stored.at_process_peak.value;
      if (const Flow step = Advance(cells_[id].flow, counters); step != Flow{})
        dump.steps.emplace_back(id, step);
      if (!std::exchange(cells_[id].has_changed, true)) owner.changed.push_back(id);
    }
    history_.dumps.push_back(std::move(dump));
  }

  void Dump(const ProcessHeap& owner, uint64_t time_ns, const std::vector<CellId>& ids,
            bool is_last = false) {
    HeapDump dump{owner.process, owner.heap, time_ns, is_last};
    for (const CellId id : ids) {
      cells_[id].has_changed = false;
      const Flow step = Advance(cells_[id].flow, history_.totals[id].counters);
      if (is_last || step != Flow{}) dump.steps.emplace_back(id, step);
    }
    if (is_last || !dump.steps.empty()) history_.dumps.push_back(std::move(dump));
  }

  void Close(ProcessHeap& owner) {
    DumpBefore(owner, owner.end_ns);
    Dump(owner, owner.end_ns, owner.cells, /*is_last=*/true);
    for (const CellId id : KeepsPeaks(scope_) ? owner.cells : std::vector<CellId>()) {
      history_.totals[id].at_process_peak = model_.cells[id].at_process_peak;
      history_.totals[id].at_joint_peak = model_.cells[id].at_joint_peak;
    }
  }

  const analysis::Scope& scope_;
  const capture::Model& model_;
  std::span<const uint64_t> moments_;
  std::map<std::pair<capture::ProcessId, capture::HeapId>, ProcessHeap> heaps_;
  Table<CellId, Cell> cells_{model_.cells.size()};
  HeapHistory history_;
};

}  // namespace

uint64_t Rounded(double number) { return std::llround(std::clamp(number, 0.0, 4e18)); }

Flow Advance(Flow& flow, const capture::Counters& totals) {
  const auto advance = [](uint64_t& made, uint64_t& gone, double total, double live) {
    const uint64_t made_now = std::max({made, Rounded(total), gone + Rounded(live)});
    const uint64_t gone_now = made_now - Rounded(live);
    return std::pair(made_now - std::exchange(made, made_now),
                     gone_now - std::exchange(gone, gone_now));
  };
  const auto [allocated, freed] =
      advance(flow.allocated, flow.freed, totals.allocated.value, totals.live.value);
  const auto [allocations, frees] =
      advance(flow.allocations, flow.frees, totals.allocations.value, totals.live_blocks);
  return {allocated, freed, allocations, frees};
}

HeapHistory HistoryOf(const analysis::Scope& scope, bool every_heap,
                      std::span<const uint64_t> moments) {
  if (scope.model().start.import().has_no_unit() && analysis::IsTime(scope.selection().metric))
    return {};
  std::vector all(moments.begin(), moments.end());
  // A selection has no stored peak, so its highest tick stands in.
  if (!KeepsPeaks(scope) && scope.Knows(Metric::kPeak)) {
    const uint64_t peak_ns = analysis::Measure(scope, Metric::kPeak).moment_ns.value_or(0);
    all.insert(std::ranges::upper_bound(all, peak_ns), peak_ns);
  }
  return Historian(scope, every_heap, all).Tell();
}

}  // namespace dowse::formats
