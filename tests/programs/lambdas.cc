// Three lambdas of one function, which compute and allocate 3, 2 and 1 parts. Tests find their
// lines by the comments at the ends.
#include <ctime>
#include <functional>

#include "program.h"

namespace shop {

[[gnu::noinline]] void* Spend(size_t parts) {
  for (const clock_t end = clock() + parts * CLOCKS_PER_SEC / 25; clock() < end;) Barrier();
  return nullptr;
}

[[gnu::noinline]] void Call(const std::function<void()>& task) {
  task();
  Barrier();
}

struct Till {
  void Open();
};

[[gnu::noinline]] void Till::Open() {
  Call([] { Use(Spend(3)), Use(malloc(30000)); });  // first
  {
    volatile size_t parts = 2;
    Call([&] { Use(Spend(parts)), Use(malloc(20000)); });  // second
  }
  Call([] { Use(Spend(1)), Use(malloc(10000)); });  // third
}

}  // namespace shop

int main() {
  shop::Till().Open();
  SayOk();
}
