// One process that speaks Sysprof's protocol: its samples and allocations, and their stacks.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>

#include "collector/common/options.h"
#include "collector/counting/thread_table.h"
#include "collector/output/file_tables.h"
#include "collector/stacks/generated_code.h"
#include "collector/stacks/module_finder.h"
#include "process/threads.h"
#include "sysprof/frame.h"

namespace dowse::collector {

class SysprofClient {
 public:
  SysprofClient(capture::ProcessId process, pid_t pid, const Options& options, const Clock& clock,
                FileTables& tables, Aggregator& aggregator);

  // Call this while the process waits for a ring; by its first frame it may have gone.
  void NoteModules() { finder_.ReadRegions(pid_); }

  void NameCode(const sysprof::Frame& frame);
  void CountSample(const sysprof::StackFrame& sample, int64_t time_ns);
  void CountBlock(const sysprof::StackFrame& block);

  // Marks, logs and counters do not say which thread they are from.
  capture::ThreadId EventThread() { return OwnerOf(0).thread; }

  void Flush();
  void Close();

  capture::ProcessId process() const { return process_; }
  pid_t own_pid() const { return own_pid_; }  // As it writes it in its frames.
  bool is_closed() const { return is_closed_; }

 private:
  Owner OwnerOf(int32_t tid);
  capture::StackId StackOf(std::span<const uint64_t> addresses);
  capture::FrameId FrameAt(uint64_t address);

  const Clock& clock_;
  capture::StackTree& tree_;
  capture::EventLog& event_log_;
  Aggregator& aggregator_;
  capture::ProcessId process_;
  pid_t pid_;
  pid_t own_pid_ = process::OwnIdOf(pid_);
  ThreadTable threads_;
  absl::flat_hash_map<int32_t, Owner> owners_;
  GeneratedCode generated_code_;
  ProcessHeap time_ = aggregator_.Open(process_, capture::HeapId::kMalloc);
  std::optional<ProcessHeap> heap_;
  bool is_closed_ = false;

  // Nothing says when a module is unloaded, so these are soon forgotten.
  ModuleFinder finder_;
  AddressSpace modules_;
  absl::flat_hash_map<uint64_t, capture::FrameId> frames_;
  uint64_t learned_ns_ = aggregator_.now_ns();
  uint64_t looked_ns_ = 0;
};

}  // namespace dowse::collector
