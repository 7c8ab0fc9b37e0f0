// The table that pointed to them has been unmapped.
// expect: Entry lost 6400
#include <sys/mman.h>

#include "verdicts/verdict.h"

KEEP char* Entry() { return MAKE(char, 64); }

int main() {
  auto* table = static_cast<char**>(
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  for (int i = 0; i < 100; ++i) table[i] = Entry();
  munmap(table, 4096);
}
