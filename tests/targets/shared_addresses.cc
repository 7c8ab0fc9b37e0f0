// Threads free each other's blocks, so an address is reused a moment after another thread freed it.
//
// expect: 4096
// root: ThreadMain
#include <array>
#include <atomic>
#include <thread>

#include "program.h"

static std::array<std::atomic<void*>, 16> slots;

// Blocks this large skip glibc's thread cache.
[[gnu::noipa]] void* LeakHere() { return Use(malloc(4096)); }

KEEP void ThreadMain() {
  for (size_t i = 0; i < 30000; i++) free(slots[i % slots.size()].exchange(LeakHere()));
}

int main() {
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) thread = std::thread(ThreadMain);
  for (std::thread& thread : threads) thread.join();
  for (size_t i = 1; i < slots.size(); i++) free(slots[i]);
  SayOk();
}
