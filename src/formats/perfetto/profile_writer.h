// Writes heap dumps as heapprofd does, for a file or for traced. The model may grow between calls.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>
#include <utility>
#include <vector>

#include "formats/heap_history.h"
#include "formats/perfetto/stack_catalog.h"

namespace dowse::formats::perfetto {

// Adds its name and its parent.
void DescribeProcess(const capture::Model& model, capture::ProcessId process, ProcessTree& tree);

class ProfileWriter {
 public:
  struct Options {
    bool tells_peaks = false;  // A step's allocated bytes are then the cell's share of the peak.

    // Both are for an export. Without them, each header has the facts of its process.
    const Table<capture::ProcessId, uint32_t>* numbers = nullptr;
    const Table<capture::CellId, CellTotals>* totals = nullptr;
  };

  ProfileWriter(const capture::Model& model, StackCatalog& catalog, PacketSink sink,
                Options options)
      : model_(model), catalog_(catalog), sink_(std::move(sink)), options_(options) {}

  void Write(const HeapDump& dump);

 private:
  struct Row {
    capture::StackId stack;
    Flow step;
    CellTotals totals;
  };

  std::vector<Row> RowsOf(const HeapDump& dump) const;
  void Describe(const HeapDump& dump, ProcessDump& header) const;
  void AddFlags(const HeapDump& dump, ProcessDump& header) const;
  void Fill(const Row& row, const HeapDump& dump, HeapSample& sample);

  const capture::Model& model_;
  StackCatalog& catalog_;
  PacketSink sink_;
  Options options_;
  std::map<capture::HeapId, uint64_t> packet_counts_;
  absl::flat_hash_set<capture::ProcessId> flagged_;

  // Readers know a process by its pid, so the totals carry on across an exec.
  absl::flat_hash_map<std::tuple<int32_t, capture::HeapId, capture::StackId>, Flow> flows_;
};

}  // namespace dowse::formats::perfetto
