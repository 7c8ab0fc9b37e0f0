// Has large functions that the linker discards. Their debug information stays, at addresses from
// zero, and so lies over the code that is left. Tests find lines by the comments at their ends.
#include <cstdlib>

#define TEN(x) x x x x x x x x x x

volatile int counter;
void* volatile kept;

[[gnu::always_inline]] inline void Step() { counter = counter + 3; }

// Without -ffunction-sections these share a section, and gold leaves each at its offset in that.
// clang-format off
#define UNUSED(name) void name() { TEN(Step(); Step();) }
#define FOUR(x, name) x(name##0) x(name##1) x(name##2) x(name##3)
#define UNUSED_4(name) UNUSED(name##0) UNUSED(name##1) UNUSED(name##2) UNUSED(name##3)
FOUR(UNUSED_4, UnusedA)
FOUR(UNUSED_4, UnusedB)
FOUR(UNUSED_4, UnusedC)
// clang-format on

// NOLINTNEXTLINE(readability-function-size): it must be large
void Unused() { TEN(TEN(TEN(Step();))) }

[[gnu::always_inline]] inline void Keep() {
  counter = 1;
  kept = malloc(40000);  // allocation
}

[[gnu::noinline]] inline void Live() {
  Keep();  // inlined call
  counter = 2;
}

[[gnu::section(".text.entry")]] int main() {
  Live();  // call
  counter = 3;
}
