// Uses whichever allocator it finds through that allocator's own functions, and prints its name.
#include <dlfcn.h>

#include "program.h"

extern "C" {
[[gnu::weak]] void* mallocx(size_t, int);
[[gnu::weak]] void* rallocx(void*, size_t, int);
[[gnu::weak]] void sdallocx(void*, size_t, int);
[[gnu::weak]] size_t sallocx(const void*, int);
[[gnu::weak]] void* tc_malloc(size_t);
[[gnu::weak]] void tc_free(void*);
[[gnu::weak]] int MallocExtension_GetOwnership(const void*);
[[gnu::weak]] void* mi_zalloc(size_t);
[[gnu::weak]] void mi_free(void*);
[[gnu::weak]] bool mi_is_in_heap_region(const void*);
}

[[gnu::noipa]] const char* LeakHere() {
  void* ordinary = Use(malloc(1000));
  void* doomed = Use(malloc(50000));
  if (mallocx != nullptr) {
    CHECK(sallocx(ordinary, 0) == 1024);
    Use(rallocx(mallocx(10, 0), 3000, 0));
    sdallocx(doomed, 50000, 0);
    free(reinterpret_cast<decltype(&mallocx)>(dlsym(RTLD_DEFAULT, "mallocx"))(70000, 0));
    return "jemalloc";
  }
  if (tc_malloc != nullptr) {
    CHECK(MallocExtension_GetOwnership(ordinary) == 1);
    Use(tc_malloc(3000));
    tc_free(doomed);
    return "tcmalloc";
  }
  CHECK(mi_zalloc != nullptr && mi_is_in_heap_region(ordinary));
  Use(mi_zalloc(3000));
  mi_free(doomed);
  return "mimalloc";
}

int main() { puts(LeakHere()); }
