// A heap as other tools want it: at chosen moments, whole numbers that only ever rise.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "analysis/selection/scope.h"
#include "formats/imported_heap.h"

namespace dowse::formats {

struct Flow {
  uint64_t allocated = 0;
  uint64_t freed = 0;
  uint64_t allocations = 0;
  uint64_t frees = 0;

  Flow& operator+=(const Flow& other) {
    allocated += other.allocated;
    freed += other.freed;
    allocations += other.allocations;
    frees += other.frees;
    return *this;
  }
  bool operator==(const Flow&) const = default;
};

// Brings `flow` up to the totals, and returns the step. What is live without having been allocated,
// as at the start of a rotated file, counts as allocated.
Flow Advance(Flow& flow, const capture::Counters& totals);

// Never negative.
uint64_t Rounded(double number);

struct HeapDump {
  capture::ProcessId process{};
  capture::HeapId heap{};
  uint64_t time_ns = 0;
  bool is_last = false;
  std::vector<std::pair<capture::CellId, Flow>> steps;  // The last dump has every cell.
};

struct HeapHistory {
  std::vector<HeapDump> dumps;  // In the order of time.
  Table<capture::CellId, CellTotals> totals;
};

// Each process is dumped at its peak, at its end and at those of `moments` in between, which are
// sorted. It needs Detail::kEveryTick.
HeapHistory HistoryOf(const analysis::Scope& scope, bool every_heap,
                      std::span<const uint64_t> moments);

}  // namespace dowse::formats
