// Where a thread took the locks that it holds. This is all that an uncontended lock costs.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "agent/system.h"
#include "wire/lock_records.h"

namespace dowse::agent {

[[gnu::always_inline]] inline void TakeShallowStack(wire::ShallowStack& stack,
                                                    FrameRegisters caller) {
  // A coroutine's stack may end with this page.
  const uintptr_t from =
      std::min(caller.sp, ((caller.sp - 1) | (kSmallestPageBytes - 1)) + 1 - sizeof stack.words);
  stack.pc = caller.pc;
  stack.sp = caller.sp;
  stack.fp = caller.fp;
  stack.words_at = from;
  __builtin_memcpy(&stack.words, reinterpret_cast<const void*>(from), sizeof stack.words);
}

// An unlock removes nothing. A later lock displaces an entry, and its release then goes by its own
// stack.
class Holds {
 public:
  [[gnu::always_inline]] void Note(const void* lock, FrameRegisters caller) {
    Hold& hold = holds_[IndexOf(lock)];
    hold.lock = lock;
    TakeShallowStack(hold.acquired, caller);
    ++count_;
  }

  wire::ShallowStack AcquisitionOf(const void* lock) const {
    const Hold& hold = holds_[IndexOf(lock)];
    return hold.lock == lock ? hold.acquired : wire::ShallowStack{};
  }

  // Changes when the thread takes a lock, and differs from other threads'.
  uint64_t stamp() const { return reinterpret_cast<uintptr_t>(this) << 24U ^ count_; }

 private:
  struct alignas(128) Hold {
    wire::ShallowStack acquired;
    const void* lock;
  };

  static size_t IndexOf(const void* lock) {
    return reinterpret_cast<uintptr_t>(lock) * 0x9e3779b97f4a7c15 >> 59U;
  }

  std::array<Hold, 32> holds_;
  uint64_t count_;
};

}  // namespace dowse::agent
