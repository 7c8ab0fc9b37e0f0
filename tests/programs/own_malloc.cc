// Has an allocator built in. With -DWRAPS that only passes calls on, and with -DINLINED the program
// has copies of it.
#include <dlfcn.h>

#include <cstring>

#include "program.h"

#ifdef WRAPS

KEEP void* malloc(size_t bytes) noexcept {
  return Use(reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_NEXT, "malloc"))(bytes));
}
KEEP void free(void* block) noexcept {
  reinterpret_cast<void (*)(void*)>(dlsym(RTLD_NEXT, "free"))(block);
  Barrier();
}

#else

alignas(16) static char arena[16 << 20];
static size_t used;

#ifdef INLINED
extern "C" [[gnu::always_inline, gnu::used]] inline
#else
KEEP
#endif
    void*
    malloc(size_t bytes) noexcept {
  return arena + __atomic_fetch_add(&used, (bytes + 15) & ~size_t{15}, __ATOMIC_RELAXED);
}
KEEP void free(void* /*block*/) noexcept {}
KEEP void* calloc(size_t count, size_t size) noexcept { return Use(malloc(count * size)); }
KEEP void* realloc(void* block, size_t bytes) noexcept {
  return memmove(malloc(bytes), block != nullptr ? block : arena, bytes);
}

#endif

int main() {
  LeakHere(4096);
  SayOk();
}
