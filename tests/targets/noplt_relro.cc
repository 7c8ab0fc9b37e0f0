// Calls malloc through a read-only GOT (no PLT) and through a pointer in relocated data.
//
// expect: 409600
// flags: -fno-plt -Wl,-z,relro,-z,now
// root: main

#include "program.h"

static void* (*volatile allocate)(size_t) = malloc;
[[gnu::noipa]] void LeakHere(int i) { CHECK(Use(i & 1 ? malloc(4096) : allocate(4096))); }

int main() {
  for (int i = 0; i < 100; i++) LeakHere(i);
  SayOk();
}
