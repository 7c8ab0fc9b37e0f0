// Three lambdas of one function, which each compute for a while. Tests find their
// lines by the comments at the ends.
#include <ctime>
#include <functional>

#include "program.h"

namespace shop {

[[gnu::noinline]] void Spend(size_t parts) {
  for (const clock_t end = clock() + parts * CLOCKS_PER_SEC / 15; clock() < end;) {
    for (int turn = 0; turn < 1000000; ++turn) Barrier();
  }
}

[[gnu::noinline]] void Call(const std::function<void()>& task) {
  task();
  Barrier();
}

struct Till {
  void Open();
};

[[gnu::noinline]] void Till::Open() {
  Call([] { Spend(1), Use(malloc(30000)); });  // first
  {
    volatile size_t parts = 1;
    Call([&] { Spend(parts), Use(malloc(20000)); });  // second
  }
  Call([] { Spend(1), Use(malloc(10000)); });  // third
}

}  // namespace shop

int main() {
  shop::Till().Open();
  SayOk();
}
