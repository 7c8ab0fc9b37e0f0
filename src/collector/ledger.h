// What all processes of a recording share. It belongs to the bookkeeper's thread.
#pragma once

#include <cstdint>

#include "capture/capture.pb.h"
#include "collector/binaries.h"
#include "collector/books.h"
#include "collector/clock.h"
#include "collector/stack_tree.h"

namespace dowse::collector {

struct Ledger {
  Ledger(wire::ClockKind clock_kind, uint64_t seed)
      : clock(clock_kind), books(update, tree, seed) {}

  Clock clock;
  capture::proto::Update update;  // All that is new since the last flush.
  StackTree tree{update};
  Binaries binaries{update};
  Books books;
  uint32_t thread_count = 0;
  uint64_t rules_published = 0;
};

}  // namespace dowse::collector
