// Replaces operator new with one that counts its calls and uses malloc.
//
// expect: 409600
// root: main
#include <new>

#include "program.h"

static volatile int calls;

[[gnu::noipa]] void* operator new(size_t bytes) {
  calls = calls + 1;
  return Use(malloc(bytes));
}
[[gnu::noipa]] void operator delete(void* block) noexcept { free(block); }
[[gnu::noipa]] void operator delete(void* block, size_t /*bytes*/) noexcept { free(block); }

[[gnu::noipa]] void LeakHere() {
  Use(new char[4096]);
  delete[] static_cast<char*>(Use(new (std::nothrow) char[100]));
}

int main() {
  for (int i = 0; i < 100; i++) LeakHere();
  CHECK(calls == 200);
  SayOk();
}
