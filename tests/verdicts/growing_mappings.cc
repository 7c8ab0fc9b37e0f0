// It bypasses malloc.
// expect: Map growing
#include <sys/mman.h>

#include "verdicts/verdict.h"

KEEP void Map(int /*step*/) {
  Use(mmap(nullptr, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
}

int main() { Paced(Map); }
