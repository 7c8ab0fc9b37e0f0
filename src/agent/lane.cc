#include "agent/lane.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "agent/next_function.h"
#include "agent/system.h"

namespace dowse::agent {
namespace {

// The descriptor is long closed, but mremap can make a longer view of a shared mapping.
std::byte* MapRing(wire::SharedMemory* shared, uint64_t offset, uint32_t bytes) {
  auto* view = MappingOrNull<std::byte>(
      SystemCall(SYS_mremap, shared, 0, offset + bytes, MREMAP_MAYMOVE, nullptr));
  if (view == nullptr) return nullptr;
  SystemCall(SYS_munmap, view, offset);
  return view + offset;
}

void MakePrivate(void* mapping, size_t bytes) {
  SystemCall(SYS_mmap, mapping, bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

void Unmap(Lane* lane) {
  SystemCall(SYS_munmap, lane->ring.data(), lane->ring.capacity());
  SystemCall(SYS_munmap, lane, sizeof *lane);
}

}  // namespace

void LanePool::Start(wire::SharedMemory* shared, uint32_t most_rings, uint32_t ring_bytes) {
  shared_ = shared;
  most_rings_ = most_rings;
  ring_bytes_ = ring_bytes;
  ++epoch_;
}

bool LanePool::Renew(Lane& lane) {
  if (lane.epoch == epoch_) return true;
  if (lane.index >= most_rings_) return false;
  std::byte* data = MapRing(shared_, wire::RingOffset(lane.index, ring_bytes_), ring_bytes_);
  if (data == nullptr) return false;
  if (lane.shared != nullptr) SystemCall(SYS_munmap, lane.ring.data(), lane.ring.capacity());
  lane.ring = wire::RingWriter(shared_->rings[lane.index], data, ring_bytes_);
  lane.shared = shared_;
  lane.epoch = epoch_;
  lane.counted_head = 0;
  lane.introduced = false;
  auto& rings_used = shared_->header.rings_used;
  for (uint32_t used = rings_used.load();
       used <= lane.index && !rings_used.compare_exchange_weak(used, lane.index + 1);) {
  }
  return true;
}

void LanePool::Release() {
  if (shared_ == nullptr) return;
  ForEach([](Lane& lane) { MakePrivate(lane.ring.data(), lane.ring.capacity()); });
  MakePrivate(shared_, sizeof *shared_);
}

Lane* LanePool::TryTake(uint32_t index) {
  Slot& slot = slots_[index];
  Lane* lane = slot.lane.load(std::memory_order_acquire);
  if (lane == nullptr || slot.use != Use::kThread) return nullptr;
  const int result = DOWSE_LIBC(pthread_mutex_trylock)(&slot.owner);
  if (result == EOWNERDEAD) DOWSE_LIBC(pthread_mutex_consistent)(&slot.owner);
  return (result == 0 || result == EOWNERDEAD) && Renew(*lane) ? lane : nullptr;
}

bool LanePool::TryExchange(Lane& lane, uint32_t spare_index, uint64_t (*now)()) {
  Slot& slot = slots_[spare_index];
  Lane* spare = slot.lane.load(std::memory_order_acquire);
  Use expected = Use::kSpare;
  if (spare == nullptr || !slot.use.compare_exchange_strong(expected, Use::kBeingExchanged))
    return false;
  // A ring that has been read can still hold the start of a page.
  const bool is_read = Renew(*spare) && spare->ring.Unread() < kPageBytes;
  auto* record = reinterpret_cast<wire::RecordHeader*>(
      is_read ? spare->ring.Reserve(sizeof(wire::RecordHeader)) : nullptr);
  if (record != nullptr) {
    *record = {wire::MakeTag(wire::RecordKind::kHandover, lane.index), now()};
    spare->ring.Commit(sizeof *record);
    std::swap(lane.ring, spare->ring);
    std::swap(lane.index, spare->index);
    lane.counted_head = lane.ring.head();
  }
  slot.use = Use::kSpare;
  return record != nullptr;
}

bool LanePool::ExchangeRing(Lane& lane, bool may_map, uint64_t (*now)()) {
  if (lane.epoch != epoch_) return false;
  for (uint32_t index = 0; index < count_; ++index) {
    if (TryExchange(lane, index, now)) return true;
  }
  for (uint32_t index = 0; may_map && Create(index, Use::kSpare);) {
    if (TryExchange(lane, index, now)) return true;
  }
  return false;
}

bool LanePool::Create(uint32_t& index, Use use) {
  index = count_.load();
  do {
    if (index >= most_rings_) return false;
  } while (!count_.compare_exchange_weak(index, index + 1));

  auto* lane = MapPrivate<Lane>();
  if (lane == nullptr) return false;
  lane->index = index;
  if (!Renew(*lane)) {
    SystemCall(SYS_munmap, lane, sizeof *lane);
    return false;
  }
  lane->signal_stack = &slots_[index].signal_stack;

  pthread_mutexattr_t attributes;
  DOWSE_LIBC(pthread_mutexattr_init)(&attributes);
  DOWSE_LIBC(pthread_mutexattr_setrobust)(&attributes, PTHREAD_MUTEX_ROBUST);
  DOWSE_LIBC(pthread_mutex_init)(&slots_[index].owner, &attributes);
  slots_[index].use = use;
  slots_[index].lane.store(lane, std::memory_order_release);
  return true;
}

Lane* LanePool::Acquire(bool may_map) {
  // Looking at every lane would make starting many threads quadratic.
  constexpr uint32_t kLanesToTry = 64;
  const auto search = [this](uint32_t limit) -> Lane* {
    const uint32_t count = count_.load();
    const uint32_t first = count <= limit ? 0 : cursor_.fetch_add(limit);
    for (uint32_t i = 0; i < std::min(count, limit); ++i) {
      if (Lane* lane = TryTake((first + i) % count)) return lane;
    }
    return nullptr;
  };
  if (Lane* lane = search(kLanesToTry)) return lane;
  for (uint32_t index = 0; may_map && Create(index, Use::kThread);) {
    if (Lane* lane = TryTake(index)) return lane;
  }
  return search(wire::kMaxRings);
}

void LanePool::Stock(uint32_t for_threads, uint32_t spares) {
  for (uint32_t index = 0; for_threads != 0 && Create(index, Use::kThread);) --for_threads;
  for (uint32_t index = 0; spares != 0 && Create(index, Use::kSpare);) --spares;
}

void LanePool::Abandon(std::array<Lane*, 2> own) {
  if (shared_ == nullptr) return;
  for (Lane* lane : std::exchange(scrap_lanes_, own)) {
    if (lane != nullptr) Unmap(lane);
  }
  if (scrap_shared_ != nullptr) SystemCall(SYS_munmap, scrap_shared_, sizeof *shared_);
  for (uint32_t index = 0; index < count_.load(); ++index) {
    Lane* lane = slots_[index].lane.exchange(nullptr);
    if (lane == nullptr) continue;
    if (lane == own[0] || lane == own[1]) {
      MakePrivate(lane->ring.data(), lane->ring.capacity());
    } else {
      Unmap(lane);
    }
  }
  MakePrivate(shared_, sizeof *shared_);
  scrap_shared_ = shared_;
  ++generation_;
  shared_ = nullptr;
  count_ = 0;
}

}  // namespace dowse::agent
