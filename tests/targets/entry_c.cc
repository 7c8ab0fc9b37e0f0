// Leaks through each C entry point; every size is a distinct power of two, so a wrong total names
// the culprit.
//
// needs: glibc 2.26
// expect: 16773120
// root: main
#include <malloc.h>
#include <cstdint>
#include <cstring>

#include "program.h"

static void CheckAligned(void* p, size_t a) { CHECK(Use(p) && uintptr_t(Use(p)) % a == 0); }
static char text[4096 << 11];
[[gnu::noipa]] void LeakHere() {
  const size_t K = 4096;
  CHECK(Use(malloc(K)));
  char* z = (char*)Use(calloc(2, K));
  CHECK(z && !z[0] && !z[2 * K - 1] && malloc_usable_size(z) >= 2 * K);
  CHECK(Use(realloc(Use(nullptr), K << 2)));
  CHECK(Use(realloc(Use(malloc(100)), K << 3)));      // grow
  CHECK(Use(realloc(Use(malloc(1 << 20)), K << 4)));  // shrink
  CHECK(Use(reallocarray(Use(malloc(8)), 32, K)));
  CheckAligned(memalign(256, K << 6), 256);
  void* p = nullptr;
  CHECK(!posix_memalign(&p, 1024, K << 7));
  CheckAligned(p, 1024);
  CheckAligned(aligned_alloc(64, K << 8), 64);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the call under test
  CheckAligned(valloc(K << 9), 4096);
  CheckAligned(pvalloc(K << 10), 4096);
  memset(text, 'x', sizeof text - 1);
  CHECK(Use(strdup((char*)Use(text))));  // K << 11
}

int main() {
  LeakHere();
  SayOk();
}
