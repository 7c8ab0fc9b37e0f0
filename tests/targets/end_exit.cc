// Leaks, then ends with _exit(0): no atexit handlers or destructors run.
//
// expect: 409600
// root: main

#include "program.h"

int main() {
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
  _exit(0);
}
