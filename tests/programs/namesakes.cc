// Two files that each have a static Work. One is this with `-c -DOTHER`, to be linked into the
// rest. The arguments are the amounts for this file's Work and for the other's.
#include "program.h"

void CallOther(size_t amount);

#ifdef OTHER
#line 100 "other.cc"
#endif
[[gnu::noipa, gnu::noinline]] static void Work(size_t amount) {
  Use(malloc(amount));
  for (size_t turn = 0; turn < amount * 1000; ++turn) asm volatile("");
}

#ifdef OTHER
void CallOther(size_t amount) { Work(amount); }
#else
int main(int /*count*/, char** words) {
  Work(strtoul(words[1], nullptr, 10));
  CallOther(strtoul(words[2], nullptr, 10));
}
#endif
