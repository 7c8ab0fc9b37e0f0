// One process's rings. The main loop takes from them, and the drainer's thread empties them when
// the main loop cannot.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory_resource>
#include <mutex>
#include <vector>

#include "collector/rings/drainer.h"
#include "collector/rings/ring_reader.h"
#include "collector/rings/shared_view.h"

namespace dowse::collector {

class RingSet {
 public:
  RingSet(SharedView& view, Drainer& drainer);
  RingSet(const RingSet&) = delete;
  RingSet& operator=(const RingSet&) = delete;
  ~RingSet() { drainer_.Remove(*this); }

  // Calls `visit` with the index, the batch and the early records of each ring that has news. Rings
  // from `first_unresident` on give their pages back. False if the header makes no sense.
  template <typename Visit>
  bool Take(uint64_t horizon, std::pmr::memory_resource& arena, uint32_t first_unresident,
            Visit visit);

  // For the drainer. Stops once it has moved `most_bytes`, and returns how much it has.
  size_t Save(size_t most_bytes);
  size_t backlog_bytes() const { return backlog_bytes_.load(std::memory_order_relaxed); }

  void Mute(uint32_t ring, bool is_muted);

  // These two are as of the last `Take`.
  uint32_t count() const { return count_; }
  uint64_t dropped() const { return dropped_; }

 private:
  bool FindNewLocked();

  SharedView& view_;
  Drainer& drainer_;
  uint32_t count_ = 0;
  uint64_t dropped_ = 0;
  std::atomic<size_t> backlog_bytes_ = 0;

  std::mutex mutex_;  // Also for where the view has the rings.
  std::vector<RingReader> readers_;
  uint32_t first_unresident_ = UINT32_MAX;
};

template <typename Visit>
bool RingSet::Take(uint64_t horizon, std::pmr::memory_resource& arena, uint32_t first_unresident,
                   Visit visit) {
  const std::lock_guard lock(mutex_);
  if (!FindNewLocked()) return false;
  first_unresident_ = first_unresident;
  count_ = readers_.size();
  dropped_ = 0;
  size_t left = 0;
  std::vector<wire::RecordHeader*> early_records;
  for (uint32_t index = 0; index < count_; ++index) {
    RingReader& reader = readers_[index];
    dropped_ += reader.dropped();
    if (!reader.HasNews()) continue;
    early_records.clear();
    const Batch batch = reader.Take(view_.Ring(index), horizon, arena, early_records);
    reader.Release(view_.Ring(index), /*frees_pages=*/index >= first_unresident);
    left += reader.backlog_bytes();
    visit(index, batch, early_records);
  }
  backlog_bytes_.store(left, std::memory_order_relaxed);
  return true;
}

}  // namespace dowse::collector
