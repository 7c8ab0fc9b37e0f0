// Pointers go to the middle or the last byte, and some have tags.
// expect: Keep stable
#include <array>
#include <cstdint>

#include "verdicts/verdict.h"

std::array<volatile uintptr_t, 4> kept;
KEEP void Keep(size_t index, uintptr_t offset) {
  kept[index] = reinterpret_cast<uintptr_t>(MAKE(char, 24)) + offset;
}

int main() {
  Keep(0, 1);
  Keep(1, 16);
  Keep(2, 23);
  Keep(3, uintptr_t{0xfff9} << 48U);
}
