// Reads all rings in rounds, and has their records counted in the order of time.
//
// A round takes only what is older than its horizon, a time noted before it looked at any ring.
// wire/records.h explains why no record can then be counted before one that caused it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "collector/processes/pipeline.h"
#include "collector/stacks/unwinder_pool.h"

namespace dowse::collector {

class RecordMerger {
 public:
  // Begins a round. Returns false if another must follow at once.
  bool Gather(std::span<Pipeline* const> pipelines, uint64_t horizon);

  // Until it is done, call `ReplaySome`. That counts at least the next record, and none after it
  // whose order is past `limit`.
  bool is_done() const { return queue_.empty(); }
  uint64_t next_order() const { return queue_[0]->order; }
  void ReplaySome(uint64_t limit = UINT64_MAX);

  // Between rounds. A single large round leaves its pages behind.
  void GiveBackMemory();

  // By all pipelines, so far.
  uint64_t requests_answered() const { return requests_answered_; }

 private:
  static constexpr size_t kArenaBytes = 16 << 20;  // Pages that are never used cost nothing.
  using Buffer = std::array<uint64_t, kArenaBytes / 8>;

  UnwinderPool pool_;
  std::unique_ptr<Buffer> buffer_ = std::make_unique_for_overwrite<Buffer>();
  std::optional<std::pmr::monotonic_buffer_resource> arena_;  // For the round's records.
  std::vector<Run> runs_;
  std::vector<Run*> queue_;  // A heap, earliest first.
  uint64_t requests_answered_ = 0;
};

}  // namespace dowse::collector
