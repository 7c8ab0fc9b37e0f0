// What its records have told of one process's memory, for those who look at it from outside.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "collector/counting/aggregator.h"
#include "collector/memory/mapping_consumer.h"
#include "inspect/layout.h"

namespace dowse::collector {

struct RecordedMemory {
  // Takes time in proportion to the live blocks.
  inspect::KnownMemory Summarise() const;

  pid_t pid;
  uint64_t ring_inode;
  const ProcessHeap& heap;
  const MappingConsumer& mappings;
};

}  // namespace dowse::collector
