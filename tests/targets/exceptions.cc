// Leaks while an exception unwinds, in a handler, and in a new-handler that throws through a hook.
//
// expect: 409600
// root: main
#include <cstdint>
#include <new>
#include <stdexcept>

#include "program.h"

struct Guard {
  ~Guard() { LeakHere(2048); }
};

KEEP void Throw() {
  const Guard guard;
  throw std::runtime_error("thrown");
}

int main() {
  std::set_new_handler([] {
    LeakHere(1024);
    throw std::bad_alloc();
  });
  for (int i = 0; i < 100; i++) {
    try {
      Throw();
    } catch (const std::runtime_error&) {
      LeakHere(1024);
    }
    try {
      const volatile size_t huge = SIZE_MAX / 4;
      Use(operator new(huge));
      CHECK(false);
    } catch (const std::bad_alloc&) {
      Barrier();
    }
  }
  SayOk();
}
