// All is well for the first half.
// expect: Remember growing
#include <array>
#include <list>

#include "verdicts/verdict.h"

std::list<std::array<char, 1000>> cache;
KEEP void Remember(int step) {
  if (step > kSteps / 2) cache.emplace_back();
  Barrier();
}

int main() { Paced(Remember); }
