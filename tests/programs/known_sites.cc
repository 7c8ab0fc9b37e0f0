// known_sites ROUNDS: each round allocates 16 bytes, 256 KiB and 1,000 bytes, from three functions.
// Every fourth round keeps its two small blocks. The middle third of the rounds runs slowly.
#include <string>

#include "program.h"

KEEP void* Tiny() { return Use(malloc(16)); }
KEEP void* Huge() { return Use(malloc(256 << 10)); }
KEEP void* Middling() { return Use(malloc(1000)); }

int main(int /*count*/, char** words) {
  const long rounds = std::stol(words[1]);
  for (long round = 0; round < rounds; round++) {
    void* tiny = Tiny();
    free(Huge());
    void* middling = Middling();
    if (round % 4 != 0) {
      free(tiny);
      free(middling);
    }
    const bool is_slow_phase = round * 3 / rounds == 1;
    for (int i = 0; is_slow_phase && i < 500; i++) Barrier();
  }
}
