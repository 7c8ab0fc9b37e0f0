// Control: 100 leaks of 4 KiB among allocations that are freed.
//
// expect: 409600
// root: main

#include "program.h"

int main() {
  for (int i = 0; i < 100; i++) {
    free(Use(malloc(1000)));
    LeakHere(4096);
  }
  SayOk();
}
