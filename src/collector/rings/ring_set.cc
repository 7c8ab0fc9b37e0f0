#include "collector/rings/ring_set.h"

namespace dowse::collector {

RingSet::RingSet(SharedView& view, Drainer& drainer) : view_(view), drainer_(drainer) {
  drainer_.Add(*this);
}

bool RingSet::FindNewLocked() {
  wire::SharedMemory& memory = view_.memory();
  const uint32_t count = memory.header.rings_used.load(std::memory_order_acquire);
  if (memory.header.magic != wire::kHeaderMagic || memory.header.closed != 0 ||
      count < readers_.size() || !view_.Cover(count)) {
    return false;
  }
  while (readers_.size() < count) readers_.emplace_back(memory.rings[readers_.size()]);
  return true;
}

size_t RingSet::Save(size_t most_bytes) {
  const std::lock_guard lock(mutex_);
  if (!FindNewLocked()) return 0;
  size_t saved = 0;
  for (uint32_t index = 0; index < readers_.size() && saved < most_bytes; ++index) {
    RingReader& reader = readers_[index];
    const size_t before = reader.backlog_bytes();
    if (!reader.Save(view_.Ring(index))) continue;
    reader.Release(view_.Ring(index), /*frees_pages=*/index >= first_unresident_);
    saved += reader.backlog_bytes() - before;
  }
  backlog_bytes_ += saved;
  return saved;
}

void RingSet::Mute(uint32_t ring, bool is_muted) {
  const std::lock_guard lock(mutex_);
  readers_[ring].Mute(is_muted);
}

}  // namespace dowse::collector
