// malloc's lists point into the last word of these blocks.
// expect: Drop lost 24

#include "verdicts/verdict.h"

KEEP void Drop() {
  MAKE(char, 24);
  Barrier();
}

int main() { Drop(); }
