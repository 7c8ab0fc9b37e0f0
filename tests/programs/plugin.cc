// Built twice, into two libraries that have the same code at the same offsets.
#ifdef OTHER
#define LeakHere NotThere
constexpr unsigned kBytes = 8192;
#else
constexpr unsigned kBytes = 4096;
#endif

#include "program.h"

KEEP void Entry() {
  LeakHere(kBytes);
  Barrier();
}
