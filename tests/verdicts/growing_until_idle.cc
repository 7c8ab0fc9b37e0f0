// The load stops some time before the recording does.
// expect: Remember growing
#include <array>
#include <list>

#include "verdicts/verdict.h"

std::list<std::array<char, 1000>> cache;
KEEP void Remember(int step) {
  if (step < kSteps / 4 * 3) cache.emplace_back();
  Barrier();
}

int main() { Paced(Remember); }
