// The heap of an import: changes go in, in any order; ticks and peaks come out.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "base/ids.h"
#include "capture/capture.pb.h"
#include "capture/ids.h"

namespace dowse::formats {

struct HeapChange {
  uint64_t time_ns = 0;
  capture::CellId cell{};
  capture::Counters counters;
  uint32_t bucket = capture::kBucketCount;  // Of a histogram, if the change has a place in one.
  double bucket_blocks = 0;
};

struct CellTotals {
  capture::Counters counters;
  capture::Estimate at_process_peak;
  capture::Estimate at_joint_peak;

  CellTotals& operator+=(const CellTotals& other) {
    counters += other.counters;
    at_process_peak += other.at_process_peak;
    at_joint_peak += other.at_joint_peak;
    return *this;
  }
};

class ImportedHeap {
 public:
  using Processes = Table<capture::ProcessId, capture::proto::Process>;

  void AddCell(capture::ProcessId process, capture::HeapId heap) { cells_.Add({process, heap}); }
  void Add(const HeapChange& change) { changes_.push_back(change); }

  // For a file that states them. The changes then only tell how the cell got there.
  void AddTotals(capture::CellId cell, const CellTotals& totals);

  // A peak that the file states, which the totals give the shares of. Others are worked out.
  void AddPeak(const capture::proto::Peak& peak);

  // Each change is a call of the program's, and not one row of a dump.
  void ExpectSingleBlocks() { has_single_blocks_ = true; }

  // Moves a process's end to its last change, if that is later. Returns the time of the last.
  uint64_t Write(Processes& processes, capture::proto::Update& update,
                 const std::function<void()>& flush);

 private:
  using HeapKey = std::pair<capture::ProcessId, capture::HeapId>;  // Process zero is all of them.

  struct Cell {
    capture::ProcessId process{};
    capture::HeapId heap{};
    bool has_totals = false;
    CellTotals totals;
  };

  struct Level {
    double live = 0;
    double highest = 0;
    size_t highest_after = 0;  // This many changes.
  };

  void SettleTotals();
  void WriteTicks(const Processes& processes, capture::proto::Update& update,
                  const std::function<void()>& flush);
  void FindShares();
  void WritePeaks(capture::proto::Update& update, const std::function<void()>& flush);

  Table<capture::CellId, Cell> cells_;
  std::vector<HeapChange> changes_;
  std::map<HeapKey, Level> levels_;
  std::map<HeapKey, capture::proto::Peak> peaks_;
  bool has_single_blocks_ = false;
};

}  // namespace dowse::formats
