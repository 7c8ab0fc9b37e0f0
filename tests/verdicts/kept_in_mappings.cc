// Private, shared and protected mappings, and memory from sbrk.
// expect: Keep stable
#include <sys/mman.h>

#include "verdicts/verdict.h"

KEEP char* Keep() { return MAKE(char, 500); }
KEEP void* KeepIn(int sharing) {
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  *static_cast<char**>(page) = Keep();
  return page;
}

int main() {
  KeepIn(MAP_PRIVATE);
  KeepIn(MAP_SHARED);
  mprotect(KeepIn(MAP_PRIVATE), 4096, PROT_NONE);
  *static_cast<char**>(Use(sbrk(4096))) = Keep();
}
