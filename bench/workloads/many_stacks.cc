// many_stacks COUNT [wait]
//
// Keeps one block from each of up to a million distinct stacks, about 25 frames deep.
// With `wait` it first writes a line, and reads one.
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

template <int Depth, int Side>
[[gnu::noipa]] void Descend(unsigned path) {
  if constexpr (Depth == 0) {
    [[maybe_unused]] void* volatile block = malloc(16 + path % 200);
  } else if ((path >> (Depth - 1) & 1U) != 0) {
    Descend<Depth - 1, 1>(path);
  } else {
    Descend<Depth - 1, 0>(path);
  }
  asm volatile("");
}

}  // namespace

int main(int count, char** words) {
  if (count > 2) {
    puts("ready");
    fflush(stdout);
    getchar();
  }
  const unsigned stacks = std::stoul(words[1]);
  // An odd multiplier visits each path once, and scatters them over the tree.
  for (unsigned i = 0; i < stacks; ++i) Descend<20, 0>(i * 0x9e3779b1U);
  puts("ok");
}
