// Two versions of one program. With -DLATER its lines and addresses move, and one site grows.
#include "program.h"

#ifdef LATER
#line 100
KEEP void Added() { Use(malloc(3000)); }
constexpr int kRecords = 1500;
#else
KEEP void Removed() { Use(malloc(2000)); }
constexpr int kRecords = 1000;
#endif

KEEP void Same() { Use(malloc(1000)); }
KEEP void Grown() { Use(malloc(1000)); }

int main() {
  for (int i = 0; i < 1000; ++i) Same();
  for (int i = 0; i < kRecords; ++i) Grown();
#ifdef LATER
  Added();
#else
  Removed();
#endif
}
