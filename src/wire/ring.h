// A byte ring with one writer, in the program, and one reader, in the collector.
//
// Positions count bytes since the start and never wrap. A record is contiguous and a multiple of
// eight bytes long; one that does not fit before the end of the buffer is preceded by a padding
// word. Records become visible one at a time, so all that was committed survives the writer's
// death. The reader is src/collector/rings/ring_reader.h.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "arch/cpu.h"
#include "wire/records.h"

namespace dowse::wire {

// How each side stores its position, and loads the other's. A record is then complete before it is
// read, and has been read before it is overwritten. tests/unit/ring_order_test.cc checks that on a
// model of weakly ordered memory.
inline constexpr std::memory_order kStoreHead = std::memory_order_release;
inline constexpr std::memory_order kLoadHead = std::memory_order_acquire;
inline constexpr std::memory_order kStoreTail =
    std::memory_order_seq_cst;  // Before `writer_waits` is read.
inline constexpr std::memory_order kLoadTail = std::memory_order_acquire;

struct RingControl {
  // Written by the agent.
  alignas(64) std::atomic<uint64_t> head;
  std::atomic<uint64_t> dropped;

  // Written by the collector, except that the agent raises `writer_waits`.
  alignas(64) std::atomic<uint64_t> tail;
  std::atomic<uint32_t> answered;      // The ticket of the last stack copy that was unwound.
  std::atomic<uint32_t> writer_waits;  // A futex.
  std::atomic<uint32_t> is_muted;      // The thread's CPU samples are not wanted.
};
static_assert(sizeof(RingControl) == 128);

class RingWriter {
 public:
  RingWriter() = default;
  // `capacity` is a power of two.
  RingWriter(RingControl& control, std::byte* data, uint32_t capacity)
      : control_(&control), data_(data), capacity_(capacity) {}

  // Succeeds without looking at the reader's cache line. It fails at least four times a lap, which
  // gives the caller a moment to see whether the reader keeps up.
  std::byte* ReserveQuickly(size_t bytes) const {
    return head_ + bytes <= quick_limit_ ? Cursor() : nullptr;
  }

  // Null if the ring is full. `bytes` is under half the capacity.
  std::byte* Reserve(size_t bytes) {
    const uint64_t limit = head_ + capacity_ - Unread();
    const uint64_t before_end = capacity_ - (head_ & (capacity_ - 1));
    const uint64_t padding = bytes > before_end ? before_end : 0;
    if (head_ + padding + bytes > limit) return nullptr;
    if (padding != 0) {
      const uint64_t tag = MakeTag(RecordKind::kPadding, 0);
      std::memcpy(Cursor(), &tag, sizeof tag);
      head_ += padding;
    }
    quick_limit_ = std::min(limit, (head_ | (capacity_ / 4 - 1)) + 1);
    return Cursor();
  }

  void Commit(size_t bytes) {
    head_ += bytes;
    control_->head.store(head_, kStoreHead);
    // The reader had these lines last; asking early hides the wait for them.
    arch::PrefetchForWriting(Cursor() + 512);
  }

  uint64_t Unread() const { return std::min(head_ - control_->tail.load(kLoadTail), capacity_); }

  uint64_t head() const { return head_; }
  RingControl& control() const { return *control_; }
  std::byte* data() const { return data_; }
  uint64_t capacity() const { return capacity_; }

 private:
  std::byte* Cursor() const { return data_ + (head_ & (capacity_ - 1)); }

  RingControl* control_ = nullptr;
  std::byte* data_ = nullptr;
  uint64_t capacity_ = 0;
  uint64_t head_ = 0;
  uint64_t quick_limit_ = 0;
};

}  // namespace dowse::wire
