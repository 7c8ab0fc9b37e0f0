// Reads all rings in rounds, and aggregator their records in the order of time.
//
// A round takes only what is older than its horizon, a time noted before it looked at any ring.
// wire/records.h explains why no record can then be counted before one that caused it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "collector/processes/pipeline.h"
#include "collector/output/file_tables.h"
#include "collector/sysprof/server.h"
#include "collector/stacks/unwinder_pool.h"

namespace dowse::collector {

class RecordMerger {
 public:
  // `flush` is called in the middle of a round that makes many rows.
  RecordMerger(Ledger& ledger, std::function<void()> flush)
      : ledger_(ledger), flush_(std::move(flush)) {}

  // Returns false if there is more to do at once. `sysprof` may be null.
  bool RunRound(std::span<Pipeline* const> pipelines, SysprofServer* sysprof, uint64_t horizon);

  // Between rounds. A single large round leaves its pages behind.
  void GiveBackMemory();

 private:
  static constexpr size_t kArenaBytes = 16 << 20;  // Pages that are never used cost nothing.

  void Merge(SysprofServer* sysprof);

  Ledger& ledger_;
  std::function<void()> flush_;
  UnwinderPool pool_;
  std::vector<Run> runs_;
  using Arena = std::array<uint64_t, kArenaBytes / 8>;
  std::unique_ptr<Arena> arena_ = std::make_unique_for_overwrite<Arena>();
};

}  // namespace dowse::collector
