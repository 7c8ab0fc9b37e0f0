// One large block near the end.
// expect: Keep stable

#include "verdicts/verdict.h"

char* volatile buffer;
KEEP void Keep(int step) {
  if (step == kSteps - 30) buffer = MAKE(char, 50 << 20);
}

int main() { Paced(Keep); }
