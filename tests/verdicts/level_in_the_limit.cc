// Random keys fill a table ever more slowly.
// expect: Keep stable
#include <array>
#include <map>

#include "verdicts/verdict.h"

std::map<int, std::array<char, 1000>> cache;
KEEP void Keep(int /*step*/) {
  static unsigned seed = 1;
  for (int i = 0; i < 10; ++i) cache[rand_r(&seed) % 2000];
}

int main() { Paced(Keep); }
