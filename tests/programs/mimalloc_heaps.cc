// Fills two of mimalloc's heaps. It destroys one, and deletes the other, whose blocks live on.
#include <cstddef>
#include <initializer_list>

#include "program.h"

extern "C" {
void* mi_heap_new();
void mi_heap_destroy(void*);
void mi_heap_delete(void*);
void* mi_heap_malloc(void*, size_t);
void* mi_heap_malloc_aligned(void*, size_t, size_t);
void* mi_heap_malloc_aligned_at(void*, size_t, size_t, size_t);
void* mi_heap_realloc(void*, void*, size_t);
void mi_cfree(void*);
void* __libc_malloc(size_t);  // NOLINT(bugprone-reserved-identifier)
bool mi_is_in_heap_region(const void*);
}

KEEP void Destroyed(void* heap) {
  for (size_t bytes = 1; bytes < 3000; bytes += 7) {
    Use(mi_heap_malloc(heap, bytes));
    Use(mi_heap_malloc_aligned(heap, bytes, 256));
    Use(mi_heap_malloc_aligned_at(heap, bytes + 24, 128, 24));
  }
  for (const size_t bytes : {100'000, 3'000'000, 80'000'000}) Use(mi_heap_malloc(heap, bytes));
}

KEEP void Survivor(void* heap) {
  void* block = mi_heap_malloc(heap, 700);
  CHECK(mi_heap_realloc(heap, block, size_t{1} << 60U) == nullptr);
}

// mi_cfree leaves the blocks of other allocators alone.
KEEP void Foreign() {
  void* block = Use(__libc_malloc(900));
  if (!mi_is_in_heap_region(block)) mi_cfree(block);
}

int main() {
  void* first = mi_heap_new();
  void* second = mi_heap_new();
  Destroyed(first);
  Survivor(second);
  Foreign();
  mi_heap_destroy(first);
  mi_heap_delete(second);
  SayOk();
}
