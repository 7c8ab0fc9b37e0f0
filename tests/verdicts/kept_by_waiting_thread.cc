// Threads are still there at the exit.
// expect: Keep stable
#include <atomic>

#include "verdicts/verdict.h"

std::atomic<int> ready;
KEEP char* Keep() { return MAKE(char, 500); }

int main() {
  for (int i = 0; i < 4; ++i) {
    std::thread([] {
      char* block = Keep();
      ++ready;
      Idle();
      free(block);
    }).detach();
  }
  while (ready < 4) std::this_thread::yield();
}
