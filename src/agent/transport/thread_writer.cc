#include "agent/transport/thread_writer.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "agent/system.h"
#include "agent/transport/ring_change.h"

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

void Unmap(ThreadWriter* writer) {
  SystemCall(SYS_munmap, writer->ring.data(), writer->ring.capacity());
  SystemCall(SYS_munmap, writer, sizeof *writer);
}

}  // namespace

void WriterPool::Start(wire::SharedMemory* shared, uint32_t most_rings, uint32_t ring_bytes) {
  shared_ = shared;
  most_rings_ = most_rings;
  ring_bytes_ = ring_bytes;
  ++epoch_;
}

bool WriterPool::Renew(ThreadWriter& writer) {
  if (writer.epoch == epoch_) return true;
  if (writer.index >= most_rings_) return false;
  std::byte* data = MapRing(shared_, wire::RingOffset(writer.index, ring_bytes_), ring_bytes_);
  if (data == nullptr) return false;
  if (writer.shared != nullptr) SystemCall(SYS_munmap, writer.ring.data(), writer.ring.capacity());
  writer.ring = wire::RingWriter(shared_->rings[writer.index], data, ring_bytes_);
  writer.shared = shared_;
  writer.epoch = epoch_;
  writer.counted_head = 0;
  writer.sent_stack.Forget();
  writer.has_announced_thread = false;
  auto& rings_used = shared_->header.rings_used;
  for (uint32_t used = rings_used.load();
       used <= writer.index && !rings_used.compare_exchange_weak(used, writer.index + 1);) {
  }
  return true;
}

void WriterPool::Release() {
  if (shared_ == nullptr) return;
  ForEach([](ThreadWriter& writer) { MakePrivate(writer.ring.data(), writer.ring.capacity()); });
  MakePrivate(shared_, sizeof *shared_);
}

ThreadWriter* WriterPool::TryTake(uint32_t index) {
  Slot& slot = slots_[index];
  ThreadWriter* writer = slot.writer.load(std::memory_order_acquire);
  if (writer == nullptr || slot.use != Use::kThread) return nullptr;
  return slot.owner.TryTake() && Renew(*writer) ? writer : nullptr;
}

bool WriterPool::TryExchange(ThreadWriter& writer, uint32_t spare_index, uint64_t (*now)()) {
  Slot& slot = slots_[spare_index];
  ThreadWriter* spare = slot.writer.load(std::memory_order_acquire);
  Use expected = Use::kSpare;
  if (spare == nullptr || !slot.use.compare_exchange_strong(expected, Use::kBeingExchanged))
    return false;
  // A ring that has been read can still hold the start of a page.
  const bool is_read = Renew(*spare) && spare->ring.Unread() < PageBytes();
  auto* record = reinterpret_cast<wire::RecordHeader*>(
      is_read ? spare->ring.Reserve(sizeof(wire::RecordHeader)) : nullptr);
  if (record != nullptr) {
    *record = {wire::MakeTag(wire::RecordKind::kHandover, writer.index), now()};
    spare->ring.Commit(sizeof *record);
    std::swap(writer.ring, spare->ring);
    std::swap(writer.index, spare->index);
    writer.counted_head = writer.ring.head();
    writer.sent_stack.Forget();
  }
  slot.use = Use::kSpare;
  return record != nullptr;
}

bool WriterPool::ExchangeRing(ThreadWriter& writer, bool may_map, uint64_t (*now)()) {
  const RingChange change;
  if (!change || writer.epoch != epoch_) return false;
  for (uint32_t index = 0; index < count_; ++index) {
    if (TryExchange(writer, index, now)) return true;
  }
  for (uint32_t index = 0; may_map && Create(index, Use::kSpare);) {
    if (TryExchange(writer, index, now)) return true;
  }
  return false;
}

bool WriterPool::Create(uint32_t& index, Use use) {
  index = count_.load();
  do {
    if (index >= most_rings_) return false;
  } while (!count_.compare_exchange_weak(index, index + 1));

  auto* writer = MapPrivate<ThreadWriter>();
  if (writer == nullptr) return false;
  writer->index = index;
  if (!Renew(*writer)) {
    SystemCall(SYS_munmap, writer, sizeof *writer);
    return false;
  }
  writer->signal_stack = &slots_[index].signal_stack;
  slots_[index].owner.Reset();
  slots_[index].use = use;
  slots_[index].writer.store(writer, std::memory_order_release);
  return true;
}

ThreadWriter* WriterPool::Acquire(bool may_map) {
  const RingChange change;
  if (!change) return nullptr;
  // Looking at every writer would make starting many threads quadratic.
  constexpr uint32_t kWritersToTry = 64;
  const auto search = [this](uint32_t limit) -> ThreadWriter* {
    const uint32_t count = count_.load();
    const uint32_t first = count <= limit ? 0 : cursor_.fetch_add(limit);
    for (uint32_t i = 0; i < std::min(count, limit); ++i) {
      if (ThreadWriter* writer = TryTake((first + i) % count)) return writer;
    }
    return nullptr;
  };
  if (ThreadWriter* writer = search(kWritersToTry)) return writer;
  for (uint32_t index = 0; may_map && Create(index, Use::kThread);) {
    if (ThreadWriter* writer = TryTake(index)) return writer;
  }
  return search(wire::kMaxRings);
}

void WriterPool::Preallocate(uint32_t for_threads, uint32_t spares) {
  const RingChange change;
  if (!change) return;
  for (uint32_t index = 0; for_threads != 0 && Create(index, Use::kThread);) --for_threads;
  for (uint32_t index = 0; spares != 0 && Create(index, Use::kSpare);) --spares;
}

void WriterPool::Abandon(std::array<ThreadWriter*, 2> own) {
  if (shared_ == nullptr) return;
  for (ThreadWriter* writer : std::exchange(scrap_writers_, own)) {
    if (writer != nullptr) Unmap(writer);
  }
  if (scrap_shared_ != nullptr) SystemCall(SYS_munmap, scrap_shared_, sizeof *shared_);
  for (uint32_t index = 0; index < count_.load(); ++index) {
    ThreadWriter* writer = slots_[index].writer.exchange(nullptr);
    if (writer == nullptr) continue;
    if (writer == own[0] || writer == own[1]) {
      MakePrivate(writer->ring.data(), writer->ring.capacity());
    } else {
      Unmap(writer);
    }
  }
  MakePrivate(shared_, sizeof *shared_);
  scrap_shared_ = shared_;
  ++generation_;
  shared_ = nullptr;
  count_ = 0;
}

}  // namespace dowse::agent
