// A preloaded library that wraps malloc in the usual way, and says at the end if it was used.
#include <dlfcn.h>

#include "program.h"

static bool was_used;

extern "C" void* malloc(size_t bytes) noexcept {
  static void* next;
  if (next == nullptr) next = dlsym(RTLD_NEXT, "malloc");
  was_used |= bytes == 4096;
  return reinterpret_cast<decltype(&malloc)>(next)(bytes);
}

// As some allocators do.
extern "C" void* calloc(size_t count, size_t size) noexcept {
  void* block = Use(malloc(count * size));
  return block != nullptr ? __builtin_memset(block, 0, count * size) : nullptr;
}

[[gnu::destructor]] static void Finish() {
  if (was_used) dprintf(STDOUT_FILENO, "wrapped\n");
}
