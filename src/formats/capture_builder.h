// Makes a capture from what an importer finds. Whatever it is given, the result can be read.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "capture/chunks.h"
#include "capture/event_log.h"
#include "capture/stack_tree.h"
#include "capture/symbols_builder.h"
#include "formats/extras.pb.h"
#include "formats/import.h"
#include "formats/imported_heap.h"
#include "symbols/location.h"

namespace dowse::formats {

class CaptureBuilder {
 public:
  CaptureBuilder();
  CaptureBuilder(const CaptureBuilder&) = delete;
  CaptureBuilder& operator=(const CaptureBuilder&) = delete;

  capture::proto::Start& start() { return start_; }
  capture::proto::Import& about() { return *start_.mutable_import(); }
  capture::proto::End& end() { return end_; }
  ImportedHeap& heap() { return heap_; }

  // Each text is kept once.
  void Warn(const std::string& text);
  void Note(const std::string& text);

  // `fault` completes a sentence that starts with the file's name.
  void CutShort(const std::string& fault);

  // Takes on what dowse put into its own export. Call it first; ids then mean the same as there.
  void Restore(const extras::Recording& recording);
  void RestoreSample(capture::CellId cell, uint64_t monotonic_ns, uint64_t nanoseconds);

  // From the recording's start, and within what a capture can hold.
  int64_t SinceStart(uint64_t monotonic_ns) const;
  uint64_t MomentOf(uint64_t monotonic_ns) const;
  void LastUntil(uint64_t time_ns);
  void NameMoment(const std::string& name, uint64_t time_ns);

  capture::ProcessId AddProcess(int32_t pid);
  ImportedHeap::Processes& processes() { return processes_; }

  // A thread without an id is known by its name.
  capture::ThreadId ThreadFor(capture::ProcessId process, int32_t tid, std::string_view name = "");
  capture::ProcessId ProcessOf(capture::ThreadId thread) const { return owners_[thread]; }
  bool HasThread(uint32_t index) const { return index != 0 && owners_.Has(index); }

  capture::ModuleId ModuleFor(const std::string& path, const std::string& build_id,
                              bool is_executable = false);

  // The names that dowse gives to cuts and to nameless frames turn into those again.
  capture::FrameId FrameFor(capture::ModuleId module, uint64_t address,
                            std::span<const symbols::Location> calls, uint32_t offset = 0);
  void Rename(capture::FrameId frame, std::span<const symbols::Location> calls);

  // Outermost first.
  capture::StackId StackOf(std::span<const capture::FrameId> frames);

  capture::CellId CellFor(capture::ThreadId thread, capture::StackId stack,
                          capture::HeapId heap = {}, capture::LabelSetId labels = {});

  capture::EventLog& event_log();

  Result<Imported> Finish();

 private:
  void Flush();

  capture::proto::Start start_;
  capture::proto::End end_;
  bool is_complete_ = true;
  capture::proto::Update update_;
  capture::StackTree tree_{update_};
  capture::EventLog event_log_{update_};
  capture::SymbolsBuilder names_;
  ImportedHeap heap_;
  capture::ChunkEncoder encoder_;
  std::string chunks_;

  ImportedHeap::Processes processes_;
  Table<capture::ThreadId, capture::ProcessId> owners_;
  Table<capture::ModuleId, std::string> module_names_;
  absl::flat_hash_map<std::tuple<capture::ProcessId, int32_t, std::string>, capture::ThreadId>
      threads_;
  absl::flat_hash_map<std::pair<std::string, std::string>, capture::ModuleId> modules_;
  absl::flat_hash_map<std::string, capture::FrameId> cuts_;
  absl::flat_hash_map<std::tuple<capture::ModuleId, uint64_t, std::string>, capture::FrameId>
      frames_;
  absl::flat_hash_map<
      std::tuple<capture::ThreadId, capture::StackId, capture::HeapId, capture::LabelSetId>,
      capture::CellId>
      cells_;
  std::vector<std::pair<capture::FrameId, capture::StackId>> last_stack_;  // By depth.
  int64_t last_cell_stack_ = 0;
};

}  // namespace dowse::formats
