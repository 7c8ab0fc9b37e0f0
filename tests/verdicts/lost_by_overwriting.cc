// A global keeps only the last.
// expect: Replace lost 9900

#include "verdicts/verdict.h"

char* volatile current;
KEEP void Replace() { current = MAKE(char, 100); }

int main() {
  for (int i = 0; i < 100; ++i) Replace();
}
