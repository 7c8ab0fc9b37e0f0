// The only pointer is a stale word on the stack.
// expect: Drop lost 777

#include "verdicts/verdict.h"

KEEP void Drop() {
  MAKE(char, 777);
  Barrier();
}

int main() { Drop(); }
