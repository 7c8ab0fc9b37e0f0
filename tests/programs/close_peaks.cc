// One large block makes the peak. Then small blocks come just short of it, many times.
#include <array>

#include "program.h"

int main() {
  constexpr size_t kPeak = 32 << 20;
  constexpr size_t kSmall = 1024;
  free(Use(malloc(kPeak)));
  static std::array<void*, kPeak / kSmall * 99 / 100> blocks;
  for (int round = 0; round < 30; round++) {
    for (void*& block : blocks) block = Use(malloc(kSmall));
    for (void* block : blocks) free(block);
  }
}
