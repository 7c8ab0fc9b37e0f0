// Which stack memory the agent may read. A fault here would kill the program.
#pragma once

#include <cstddef>
#include <cstdint>

#include "arch/load.h"

namespace dowse::agent {

struct StackBounds {
  uintptr_t low = 0;
  uintptr_t high = 0;

  bool Contains(uintptr_t address) const { return address - low < high - low; }
};

// Notes how far the main thread's stack may grow. Call it once, at the start.
void MeasureMainStack();

// The stack that the calling thread was born with. This makes no system call.
StackBounds OwnStack();

// Both ask the kernel.
bool OnAlternateSignalStack();
bool IsReadable(uintptr_t address);

// Vouches for reads during one walk. Above the stack pointer, the thread's own stack needs no
// check. On any other, such as a coroutine's, the kernel is asked about each page.
class StackMemory {
 public:
  StackMemory(const StackBounds& own, uintptr_t sp, bool may_ask_kernel)
      : own_(own), may_ask_kernel_(may_ask_kernel) {
    if (own.Contains(sp)) known_ = {sp, own.high};
  }

  // `by_rule` says that unwind information, not a guess, led to the address.
  bool CanRead(uintptr_t address, bool by_rule) {
    return address % sizeof(uintptr_t) == 0 &&
           (known_.Contains(address) || Probe(address, by_rule));
  }

  static uintptr_t Load(uintptr_t address) { return arch::Load(address); }

  // How many bytes from `sp`, which is in use, can be copied.
  size_t ReadableBytes(uintptr_t sp, size_t wanted);

 private:
  bool Probe(uintptr_t address, bool by_rule);

  StackBounds own_;
  StackBounds known_;
  bool may_ask_kernel_;
};

}  // namespace dowse::agent
