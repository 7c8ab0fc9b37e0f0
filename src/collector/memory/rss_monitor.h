// Follows one process's RSS, and surveys what it consists of when that may have changed.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "collector/output/file_tables.h"
#include "collector/memory/mapping_consumer.h"

namespace dowse::collector {

// What the aggregator know of one process's memory.
struct Holdings {
  // Takes time in proportion to the live blocks.
  inspect::KnownMemory Summarise() const;

  pid_t pid;
  uint64_t ring_inode;
  const ProcessHeap& heap;
  const MappingConsumer& mappings;
};

class RssMonitor {
 public:
  RssMonitor(Ledger& ledger, Holdings holdings) : ledger_(ledger), holdings_(holdings) {}

  // Call it often; it does only what is due. Returns whether it took a survey.
  bool Look();
  void Survey(bool is_last);

  // For a new file.
  void StartOver() { seen_ = {}; }

  uint64_t bytes() const { return seen_.bytes; }

 private:
  void Note(uint64_t bytes);
  bool NeedsSurvey() const;
  double UntouchedBytes(const inspect::Target& target) const;

  Ledger& ledger_;
  Holdings holdings_;
  struct {
    uint64_t bytes = 0;
    uint64_t changed_ns = 0;
    uint64_t next_look_ns = 0;
    uint64_t surveyed_ns = 0;
    double surveyed_bytes = 0;
    double surveyed_heap_bytes = 0;
    double most_surveyed_bytes = 0;
  } seen_;
};

}  // namespace dowse::collector
