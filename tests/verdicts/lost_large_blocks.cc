// Each has a mapping of its own.
// expect: Drop lost 10485760

#include "verdicts/verdict.h"

KEEP void Drop() {
  MAKE(char, 1 << 20);
  Barrier();
}

int main() {
  for (int i = 0; i < 10; ++i) Drop();
}
