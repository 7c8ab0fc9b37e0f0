// One block, which doubles.
// expect: Log growing
#include <array>
#include <vector>

#include "verdicts/verdict.h"

std::vector<std::array<char, 1000>> entries;
KEEP void Log(int /*step*/) {
  entries.emplace_back();
  Barrier();
}

int main() { Paced(Log); }
