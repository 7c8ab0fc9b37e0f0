// Leaks through all eight operator new forms (distinct powers of two) and frees through all twelve
// deletes.
//
// expect: 1044480
// root: main
#include <cstdint>
#include <new>

#include "program.h"

[[gnu::noipa]] void LeakHere() {
  const size_t K = 4096, F = 2 << 20;  // A missed delete adds F.
  const std::align_val_t A{256};
  const auto& NT = std::nothrow;
  Use(operator new(K));
  Use(operator new[](K << 1));
  Use(operator new(K << 2, NT));
  Use(operator new[](K << 3, NT));
  CHECK(uintptr_t(Use(operator new(K << 4, A))) % 256 == 0);
  CHECK(uintptr_t(Use(operator new[](K << 5, A))) % 256 == 0);
  CHECK(uintptr_t(Use(operator new(K << 6, A, NT))) % 256 == 0);
  CHECK(uintptr_t(Use(operator new[](K << 7, A, NT))) % 256 == 0);
  void* p[12];  // All live together, so that address reuse cannot hide a missed delete.
  for (int i = 0; i < 3; i++) {
    p[i] = Use(operator new(F));
    p[3 + i] = Use(operator new[](F));
    p[6 + i] = Use(operator new(F, A));
    p[9 + i] = Use(operator new[](F, A));
  }
  operator delete(p[0]);
  operator delete(p[1], F);
  operator delete(p[2], NT);
  operator delete[](p[3]);
  operator delete[](p[4], F);
  operator delete[](p[5], NT);
  operator delete(p[6], A);
  operator delete(p[7], F, A);
  operator delete(p[8], A, NT);
  operator delete[](p[9], A);
  operator delete[](p[10], F, A);
  operator delete[](p[11], A, NT);
  volatile size_t huge = SIZE_MAX / 2 - 4096;
  CHECK(!Use(operator new(huge, NT)));
  bool threw = false;
  try {
    Use(operator new(huge));
  } catch (const std::bad_alloc&) {
    threw = true;
  }
  CHECK(threw);
}

int main() {
  LeakHere();
  SayOk();
}
