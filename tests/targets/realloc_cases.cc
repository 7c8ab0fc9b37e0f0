// A realloc that fails keeps its block; one to zero frees it; one that moves leaves nothing behind.
//
// needs: glibc 2.26
// expect: 7168
// flags: -fno-builtin -Wno-use-after-free
// root: main
#include <cerrno>
#include <cstdint>

#include "program.h"

[[gnu::noipa]] void LeakHere() {
  const volatile size_t huge = SIZE_MAX / 2;
  void* kept = Use(malloc(1024));
  CHECK(realloc(kept, huge) == nullptr && errno == ENOMEM);
  CHECK(reallocarray(kept, huge, 4) == nullptr && calloc(huge, 4) == nullptr);
  CHECK(realloc(Use(malloc(100000)), 0) == nullptr);
  void* moving = Use(malloc(16));
  Use(malloc(2048));
  CHECK(Use(realloc(moving, 4096)) != moving);
  Use(malloc(0));
  free(nullptr);
}

int main() {
  LeakHere();
  SayOk();
}
