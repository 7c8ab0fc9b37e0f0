// paused_threads COUNT
//
// Has that many threads. One spins on the clock, and the others allocate a hundred times a second.
// For each line of its input it prints the spinner's longest gap since the last, in milliseconds.
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

using namespace std::chrono_literals;

int main(int /*count*/, char** words) {
  static std::atomic<double> longest;
  for (int left = std::stoi(words[1]) - 2; left > 0; --left) {
    std::thread([] {
      for (;; std::this_thread::sleep_for(10ms)) {
        void* volatile block = malloc(200);
        free(block);
      }
    }).detach();
  }
  std::thread([] {
    for (auto before = std::chrono::steady_clock::now();;) {
      const auto now = std::chrono::steady_clock::now();
      const std::chrono::duration<double, std::milli> gap = now - before;
      if (gap.count() > longest) longest = gap.count();
      before = now;
    }
  }).detach();
  while (getchar() != EOF) dprintf(STDOUT_FILENO, "%f\n", longest.exchange(0));
  _exit(0);
}
