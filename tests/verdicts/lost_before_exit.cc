// Leaves by exit, from deep down.
// expect: Drop lost 5000

#include "verdicts/verdict.h"

KEEP void Drop() {
  MAKE(char, 50);
  Barrier();
}
KEEP void Quit() { exit(0); }  // NOLINT(concurrency-mt-unsafe)

int main() {
  for (int i = 0; i < 100; ++i) Drop();
  Quit();
}
