// Batches fill up and are flushed; the last is nearly full.
// expect: Keep stable
#include <array>
#include <list>

#include "verdicts/verdict.h"

std::list<std::array<char, 1000>> batch;
KEEP void Keep(int step) {
  if (step % (kSteps / 3) == 0) batch.clear();
  batch.emplace_back();
  Barrier();
}

int main() { Paced(Keep); }
