// The last, grown block is dropped.
// expect: Grow lost 500000

#include "verdicts/verdict.h"

KEEP void Grow() {
  void* block = nullptr;
  for (size_t bytes = 1000; bytes <= 5000; bytes += 1000) {
    void* grown = realloc(block, bytes);
    block = Use(grown);
  }
}

int main() {
  for (int i = 0; i < 100; ++i) Grow();
}
