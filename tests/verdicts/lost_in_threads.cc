// The threads have ended, and their stacks are kept for reuse.
// expect: Drop lost 8000
#include <array>

#include "verdicts/verdict.h"

KEEP void Drop() {
  char* volatile block = MAKE(char, 1000);
  Use(block);
}

int main() {
  std::array<std::thread, 8> threads;
  for (std::thread& thread : threads) thread = std::thread(Drop);
  for (std::thread& thread : threads) thread.join();
}
