// A cache without a bound, which is freed on the way out.
// expect: Remember growing
#include <array>
#include <map>

#include "verdicts/verdict.h"

std::map<int, std::array<char, 1000>> cache;
KEEP void Remember(int key) {
  cache[key];
  Barrier();
}

int main() { Paced(Remember); }
