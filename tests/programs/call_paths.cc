// call_paths [LIBRARY...]
//
// Obeys one command a line, and answers each with "ok":
//
//   churn FIRST COUNT BYTES   allocates and frees a block on each of COUNT distinct stacks
//   keep FIRST COUNT BYTES    the same, without freeing
//   plugins 0 0 BYTES         has the nth library's `Allocate` take n times BYTES, from one call
//   site
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

template <int Depth, int Side>
[[gnu::noipa]] void Descend(unsigned path, size_t bytes, bool frees) {
  if constexpr (Depth == 0) {
    void* volatile block = malloc(bytes);
    if (frees) free(block);
  } else if ((path >> (Depth - 1) & 1U) != 0) {
    Descend<Depth - 1, 1>(path, bytes, frees);
  } else {
    Descend<Depth - 1, 0>(path, bytes, frees);
  }
  asm volatile("");
}

// The loops must not be unrolled or split, which would give one path two stacks.
[[gnu::noipa]] void Walk(unsigned first, unsigned count, size_t bytes, bool frees) {
  for (volatile unsigned path = first; path < first + count; path = path + 1)
    Descend<16, 0>(path, bytes, frees);
}

}  // namespace

int main(int word_count, char** words) {
  void (*plugins[8])(size_t) = {};
  for (int i = 1; i < word_count; ++i)
    plugins[i] = reinterpret_cast<void (*)(size_t)>(dlsym(dlopen(words[i], RTLD_NOW), "Allocate"));
  char command[16] = "";
  unsigned first = 0;
  unsigned count = 0;
  size_t bytes = 0;
  do {
    const std::string_view name = command;
    Walk(first, count, bytes, name == "churn");
    for (volatile int i = 1; name == "plugins" && i < word_count; i = i + 1) plugins[i](i * bytes);
    puts("ok");
    fflush(stdout);
  } while (scanf("%15s %u %u %zu", command, &first, &count, &bytes) == 4);
}
