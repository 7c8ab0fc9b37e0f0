// Runs no exit handlers.
// expect: Drop lost 5000

#include "verdicts/verdict.h"

KEEP void Drop() {
  MAKE(char, 50);
  Barrier();
}

int main() {
  for (int i = 0; i < 100; ++i) Drop();
  _exit(0);
}
