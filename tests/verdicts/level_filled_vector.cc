// A vector doubles its way up, and then is only read.
// expect: Keep stable
#include <array>
#include <vector>

#include "verdicts/verdict.h"

std::vector<std::array<char, 1000>> entries;
KEEP void Keep(int step) {
  if (step < kSteps / 3) entries.emplace_back();
  Barrier();
}

int main() { Paced(Keep); }
