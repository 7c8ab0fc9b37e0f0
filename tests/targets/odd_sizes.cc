// Leaks 1,000 blocks of 1,025 bytes: requested bytes differ from any size class.
//
// expect: 1025000
// root: main

#include "program.h"

int main() {
  for (int i = 0; i < 1000; i++) LeakHere(1025);
  SayOk();
}
