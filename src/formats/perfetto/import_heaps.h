// Enters a trace's heap dumps into the capture, with what their flags say.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "formats/heap_history.h"
#include "formats/perfetto/import_tables.h"

namespace dowse::formats::perfetto {

class HeapImport {
 public:
  HeapImport(CaptureBuilder& builder, ImportTables& tables) : builder_(builder), tables_(tables) {}

  // The builder has the processes of dowse's own export.
  void TrustBuilder() { is_export_ = true; }

  void Read(Packet& packet);
  void Finish();

  bool has_unfinished_dump() const;

 private:
  struct Sequence {
    uint64_t next_index = 0;
    std::vector<ProcessDump> held;  // Their stacks may come as late as the closing packet.
  };

  void Add(uint32_t sequence, const ProcessDump& dump);
  void AddSample(uint32_t sequence, const ProcessDump& dump, const HeapSample& sample,
                 capture::ThreadId thread, capture::HeapId heap);
  capture::ProcessId ProcessOf(const ProcessDump& dump);
  void TakeFlags(const ProcessDump& dump, capture::ProcessId process);
  void NameDumps();
  void DescribeForeignTrace();

  CaptureBuilder& builder_;
  ImportTables& tables_;
  bool is_export_ = false;
  std::map<uint32_t, Sequence> sequences_;
  std::map<std::pair<uint64_t, uint32_t>, capture::ProcessId> processes_;
  std::map<int32_t, ProcessTree::Process> names_;
  std::set<capture::ProcessId> profiled_;
  std::set<std::tuple<uint64_t, capture::ProcessId, capture::HeapId>> moments_;

  // A new iid for a known stack counts from zero.
  absl::flat_hash_map<std::tuple<uint32_t, uint64_t, capture::HeapId, uint64_t, capture::StackId>,
                      Flow>
      flows_;

  uint64_t samples_without_stack_ = 0;
  uint64_t samples_that_fell_ = 0;
  bool has_malloc_ = false;
  bool has_peaks_ = false;
  bool has_totals_ = false;
};

}  // namespace dowse::formats::perfetto
