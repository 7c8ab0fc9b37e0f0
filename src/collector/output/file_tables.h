// What all processes of a recording share. It belongs to the collector's thread.
#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <utility>

#include "capture/capture.pb.h"
#include "capture/event_log.h"
#include "capture/stack_tree.h"
#include "collector/output/module_table.h"
#include "collector/counting/aggregator.h"
#include "collector/common/clock.h"
#include "collector/rings/drainer.h"
#include "collector/output/generated_names.h"
#include "collector/common/options.h"
#include "process/oom_watch.h"

namespace dowse::collector {

struct Ledger {
  Ledger(wire::ClockKind clock_kind, Options chosen)
      : options(std::move(chosen)), clock(clock_kind) {}

  bool HasMuchToFlush() const { return aggregator.HasMuchToFlush() || event_log.HasMuchToFlush(); }

  // Roughly what the present file's tables take. They only grow, until the next file begins.
  uint64_t table_bytes() const {
    constexpr uint64_t kPerThread = 256;
    return tree.held_bytes() + binaries.held_bytes() + aggregator.cell_bytes() + event_log.held_bytes() +
           names.held_bytes() + thread_count * kPerThread;
  }

  const Options options;
  const time_t start_unix_seconds = time(nullptr);
  Clock clock;
  capture::proto::Update update;  // All that is new since the last flush.
  capture::StackTree tree{update};
  ModuleTable binaries{update};
  Aggregator aggregator{update, tree, options.seed != 0 ? options.seed : clock.Ticks()};
  capture::EventLog event_log{update};
  GeneratedNames names{options.part_ns != 0};  // They follow the next update.
  process::OomWatch oom;
  Drainer drainer;
  uint64_t next_survey_ns = 0;  // Of any process.
  uint32_t feed_count = 0;
  uint32_t thread_count = 0;  // In the present file.
  uint64_t rules_published = 0;
  uint64_t least_interval = 0;  // What a guardrail has set,
  std::string coarsened_for;    // and why, in words.
};

}  // namespace dowse::collector
