// Locks all of its memory, as real-time programs do. That makes every mapping resident.
//
// needs: glibc
// expect: 409600
// root: main
#include <sys/mman.h>

#include <fstream>

#include "program.h"

int main() {
  free(Use(malloc(1)));
  mlockall(MCL_CURRENT);  // Past the limit for ordinary users this fails, which does no harm.
  for (int i = 0; i < 100; i++) LeakHere(4096);
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  CHECK(pages > 0 && pages * getpagesize() < 30 << 20);
  SayOk();
}
