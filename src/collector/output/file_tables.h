// The tables of the file that is being written. Each adds its new rows to `update`.
//
// Only those who put parts together, or who write or renumber all the tables, are given this.
// Everybody else gets the table that it uses.
#pragma once

#include <cstdint>

#include "capture/capture.pb.h"
#include "capture/event_log.h"
#include "capture/stack_tree.h"
#include "collector/output/generated_names.h"
#include "collector/output/module_table.h"
#include "collector/output/thread_rows.h"

namespace dowse::collector {

struct FileTables {
  explicit FileTables(bool may_rotate) : names(may_rotate) {}

  // Roughly. It only grows, until the next file begins.
  uint64_t held_bytes() const {
    constexpr uint64_t kPerThread = 256;
    return tree.held_bytes() + modules.held_bytes() + event_log.held_bytes() + names.held_bytes() +
           threads.count() * kPerThread;
  }

  capture::proto::Update update;  // All that is new since the last flush.
  capture::StackTree tree{update};
  ModuleTable modules{update};
  capture::EventLog event_log{update};
  ThreadRows threads{update};
  GeneratedNames names;  // They follow the next update.
};

}  // namespace dowse::collector
