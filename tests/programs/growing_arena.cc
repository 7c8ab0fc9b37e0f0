// A thread's arena grows by a page at a time, and with it a region in /proc/PID/smaps.
#include <cstring>
#include <thread>

#include "program.h"

int main() {
  std::thread([] {
    for (int i = 0; i < 500'000; ++i) std::memset(Use(malloc(400)), 1, 400);
  }).join();
}
