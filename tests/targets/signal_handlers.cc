// Leaks in a signal handler, on the thread's stack and on a small, guarded alternate one.
//
// expect: 409600
// root: main
#include <sys/mman.h>

#include <csignal>

#include "program.h"

KEEP void Handler(int /*signal*/) {
  LeakHere(4096);
  Barrier();
}

int main() {
  const size_t bytes = (LeastSignalStack() + 8191) & ~4095;
  auto* pages = static_cast<char*>(
      mmap(nullptr, bytes + 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CHECK(mprotect(pages + 4096, bytes, PROT_READ | PROT_WRITE) == 0);
  const stack_t alternate{pages + 4096, 0, bytes};
  CHECK(sigaltstack(&alternate, nullptr) == 0);
  free(Use(malloc(1)));  // Lazy binding needs more stack than the handler has.
  for (int i = 0; i < 100; i++) {
    struct sigaction action {};
    action.sa_handler = Handler;
    action.sa_flags = i % 2 == 0 ? SA_ONSTACK : 0;
    CHECK(sigaction(SIGUSR1, &action, nullptr) == 0 && raise(SIGUSR1) == 0);
  }
  SayOk();
}
