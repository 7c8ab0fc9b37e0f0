// Leaks below frames of a megabyte: a fixed one, one of varying size and a realigned one.
//
// expect: 409600
// root: main
#include <alloca.h>

#include "program.h"

#ifdef __aarch64__
constexpr size_t kLarge = 500 << 10;  // See docs/reference/limits.md.
#else
constexpr size_t kLarge = 1 << 20;
#endif

KEEP void Realigned(size_t bytes) {
  alignas(256) char aligned[kLarge];
  Use(alloca(bytes));
  LeakHere(4096);
  Use(aligned);
}

KEEP void Varying(size_t bytes) {
  void* room = Use(alloca(bytes));
  Realigned(bytes % 1000);
  Use(room);
}

KEEP void Fixed(size_t bytes) {
  char room[kLarge];
  Varying(bytes);
  Use(room);
}

int main() {
  for (size_t i = 0; i < 100; i++) Fixed(kLarge + i % 7 * 160);
  SayOk();
}
