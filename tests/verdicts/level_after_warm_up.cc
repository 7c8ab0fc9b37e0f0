// A cache with a bound.
// expect: Keep stable
#include <array>
#include <list>

#include "verdicts/verdict.h"

std::list<std::array<char, 1000>> cache;
KEEP void Keep(int /*step*/) {
  cache.emplace_back();
  if (cache.size() > kSteps / 2) cache.pop_front();
}

int main() { Paced(Keep); }
