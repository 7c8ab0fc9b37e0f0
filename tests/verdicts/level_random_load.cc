// Sessions come and go.
// expect: Keep stable
#include <array>
#include <utility>

#include "verdicts/verdict.h"

std::array<char*, 200> sessions;
KEEP void Keep(int /*step*/) {
  static unsigned seed = 1;
  for (int i = 0; i < 50; ++i)
    free(std::exchange(sessions[rand_r(&seed) % sessions.size()],
                       MAKE(char, rand_r(&seed) % 20000)));
}

int main() { Paced(Keep); }
