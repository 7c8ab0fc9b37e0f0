// Gives one process's contended locks their rows, each with the variable or block that it lies in.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <utility>

#include "capture/event_log.h"
#include "collector/counting/aggregator.h"
#include "collector/stacks/local_names.h"
#include "collector/stacks/module_finder.h"

namespace dowse::collector {

// Later ones share a row for each variable or cell.
inline constexpr size_t kMostSingleLocks = 16384;

class LockTable {
 public:
  LockTable(pid_t pid, const ProcessHeap& heap, AllModules modules, LocalNames& names,
            capture::EventLog& event_log)
      : pid_(pid),
        heap_(heap),
        modules_(std::move(modules)),
        names_(names),
        event_log_(event_log) {}

  capture::LockId IdOf(uint64_t address, capture::proto::Lock::Kind kind);

  // For a new file.
  void StartOver();

  uint64_t held_bytes() const { return (known_.size() + shared_.size()) * 64; }

 private:
  struct Known {
    capture::LockId id;
    uint64_t block = 0;
    capture::CellId block_cell{};
    bool is_futex = false;
  };

  pid_t pid_;
  const ProcessHeap& heap_;
  AllModules modules_;
  LocalNames& names_;
  capture::EventLog& event_log_;
  absl::flat_hash_map<uint64_t, Known> known_;
  absl::flat_hash_map<std::pair<std::string, uint32_t>, capture::LockId> shared_;
  size_t single_count_ = 0;
};

}  // namespace dowse::collector
