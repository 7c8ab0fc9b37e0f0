// The allocator that the program would have used without the agent.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dowse::agent {

struct Allocator {
  void* (*malloc)(size_t);
  void (*free)(void*);
  void* (*calloc)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  void* (*memalign)(size_t, size_t);
  void* (*aligned_alloc)(size_t, size_t);
  int (*posix_memalign)(void**, size_t, size_t);
  void* (*valloc)(size_t);
  void* (*pvalloc)(size_t);
};

// Set before a thread's first allocation returns, since that one always takes the slow path.
[[gnu::visibility("hidden")]] extern constinit Allocator next;

void FindAllocator();

// Sets `next` afresh, after a patch has come or gone.
void BindAllocator();

void FindNewAndDelete();

// Redirects either the forms that can free a block, or the others.
void HookAllocatorsNewAndDelete(bool frees);

// Calls a function of up to four integer arguments, and keeps the allocations that it makes in turn
// from counting again. The function may throw.
uintptr_t CallWithRecursionGuard(uintptr_t first, uintptr_t second, uintptr_t third,
                                 uintptr_t fourth, void* function);

}  // namespace dowse::agent
