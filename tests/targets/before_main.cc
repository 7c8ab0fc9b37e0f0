// Leaks from .preinit_array (4 KiB), a constructor function (8 KiB) and a static initialiser (16
// KiB).
//
// needs: glibc
// expect: 28672
// root: EarlyPreinit|EarlyConstructor|EarlyStatic

#include "program.h"

KEEP void EarlyPreinit(int, char**, char**) {
  LeakHere(4096);
  Barrier();
}
__attribute__((section(".preinit_array"), used)) static void (*preinit)(int, char**,
                                                                        char**) = EarlyPreinit;

KEEP __attribute__((constructor(101))) void EarlyConstructor() {
  LeakHere(8192);
  Barrier();
}

KEEP int EarlyStatic() {
  LeakHere(16384);
  return 1;
}
static int value = EarlyStatic();

int main() {
  CHECK(value);
  SayOk();
}
