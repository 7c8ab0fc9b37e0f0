// Leaks at the bottom of a recursion 5,000 frames deep.
//
// expect: 409600
// root: main

#include "program.h"

KEEP void Descend(int n) {
  if (n)
    Descend(n - 1);
  else
    for (int i = 0; i < 100; i++) LeakHere(4096);
  Barrier();
}

int main() {
  Descend(5000);
  SayOk();
}
