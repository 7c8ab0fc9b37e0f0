// Finds which of one process's recorded blocks nothing points to.
//
// The caller freezes the process as often as `BeginAttempt` says. Each time it counts the process's
// last records and calls `Read`.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/huge_vector.h"
#include "collector/common/clock.h"
#include "collector/memory/leak_hints.h"
#include "collector/memory/recorded_memory.h"
#include "inspect/pointer_scan.h"
#include "unwind/unwinder.h"

namespace dowse::collector {

// As they are while the process is frozen.
struct ScanConditions {
  bool knows_every_block = false;
  bool is_reallocating = false;  // A block's contents are on their way to an unknown one.
  bool uses_glibc_malloc = false;
  uint64_t exiting_thread = 0;  // As in wire::Header.
  uint64_t exit_function = 0;
  std::shared_ptr<const std::vector<unwind::Mapping>> modules;
  LeakHints* hints = nullptr;
};

class LeakScan {
 public:
  explicit LeakScan(RecordedMemory memory) : memory_(memory) {}

  // False once there is a result. Before a further attempt, it lets the process run for a moment.
  bool BeginAttempt();

  // An error ends the scan.
  Status Read(std::span<inspect::FrozenThread> threads, const ScanConditions& conditions);

  // Adds the result or else the failure. The process need not wait for this.
  void Write(const Status& status, uint64_t time_ns, const Clock& clock,
             capture::proto::Update& update);

 private:
  Status ReadPointers(std::span<inspect::FrozenThread> threads, const ScanConditions& conditions);
  void ListBlocks();
  const Block& BlockAt(size_t index) const { return memory_.heap.blocks.At(ranges_[index].start); }
  void KeepIgnored(std::span<const uint64_t> ignored);

  RecordedMemory memory_;
  int attempts_ = 0;
  int readings_ = 0;
  bool is_over_ = false;
  HugeVector<inspect::Range> ranges_;
  std::optional<inspect::ScanResult> result_;
  bool is_whole_ = false;
  double ignored_bytes_ = 0;
  uint32_t spared_threads_ = 0;
};

}  // namespace dowse::collector
