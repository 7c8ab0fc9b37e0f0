// The parts of libc's locks that static initialisers have kept in place for decades. The agent
// reads them to skip work, and the collector to find a lock's owner.
#pragma once

#include <linux/futex.h>

#include <cstdint>

namespace dowse::wire {

struct GlibcMutex {
  // Values of a plain one's word. The others have their owner's tid there.
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kAwaited = 2;

  // Bits of `kind`.
  static constexpr uint32_t kRobust = 16;
  static constexpr uint32_t kInheritsPriority = 32;
  static constexpr uint32_t kProtectsPriority = 64;

  bool is_plain() const { return (kind & (kRobust | kInheritsPriority | kProtectsPriority)) == 0; }

  // `word_now` is a reading of the word. One that protects priorities has its ceiling above the
  // lowest bits.
  bool IsSpecialAndFree(uint32_t word_now) const {
    return !is_plain() && (word_now & ((kind & kProtectsPriority) != 0 ? 3 : FUTEX_TID_MASK)) == 0;
  }

  uint32_t word;
  uint32_t count;
  int32_t owner;
  uint32_t users;
  uint32_t kind;
};

// Since glibc 2.25.
struct GlibcReadWriteLock {
  static constexpr uint32_t kWritePhase = 1;
  static constexpr uint32_t kHasWriter = 2;  // It holds the lock, or is the next to.

  uint32_t readers;
  uint32_t writers;
  uint32_t phase_word;
  uint32_t writers_word;
  uint64_t padding;
  int32_t writer;
};

// Robust, or with priorities.
inline bool IsSpecialMuslMutex(const void* mutex) {
  return (*static_cast<const uint32_t*>(mutex) & 12U) != 0;
}

}  // namespace dowse::wire
