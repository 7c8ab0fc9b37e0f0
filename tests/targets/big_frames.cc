// Leaks below frames of a megabyte: a fixed one, one of varying size and a realigned one.
//
// expect: 409600
// root: main
#include <alloca.h>

#include "program.h"

KEEP void Realigned(size_t bytes) {
  alignas(256) char aligned[1 << 20];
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
  char room[1 << 20];
  Varying(bytes);
  Use(room);
}

int main() {
  for (size_t i = 0; i < 100; i++) Fixed((1 << 20) + i % 7 * 160);
  SayOk();
}
