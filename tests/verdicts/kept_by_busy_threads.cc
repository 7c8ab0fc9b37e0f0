// At the exit, threads are moving and resizing the only pointers.
// expect: Keep stable
#include <atomic>

#include "verdicts/verdict.h"

std::atomic<int> ready;
KEEP char* Keep() { return MAKE(char, 500); }
KEEP void Juggle() {
  auto** table = MAKE(char*, 64);
  table[3] = Keep();
  ++ready;
  for (size_t turn = 0;; ++turn) {
    void* moved = realloc(table, 64 << turn % 8);
    table = static_cast<char**>(Use(moved));
    if (turn % 1000 == 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

int main() {
  for (int i = 0; i < 2; ++i) std::thread(Juggle).detach();
  while (ready < 2) std::this_thread::yield();
}
