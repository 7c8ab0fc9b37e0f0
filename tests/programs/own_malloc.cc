// Has an allocator built in.
#include <cstring>

#include "program.h"

alignas(16) static char arena[16 << 20];
static size_t used;

KEEP void* malloc(size_t bytes) noexcept {
  return arena + __atomic_fetch_add(&used, (bytes + 15) & ~size_t{15}, __ATOMIC_RELAXED);
}
KEEP void free(void* /*block*/) noexcept {}
KEEP void* calloc(size_t count, size_t size) noexcept { return Use(malloc(count * size)); }
KEEP void* realloc(void* block, size_t bytes) noexcept {
  return memmove(malloc(bytes), block != nullptr ? block : arena, bytes);
}

int main() {
  LeakHere(4096);
  SayOk();
}
