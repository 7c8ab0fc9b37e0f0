// idle_threads COUNT
//
// Each thread allocates a little, a few times a second. Prints a line after three seconds of that,
// and ends with its input.
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

using namespace std::chrono_literals;

int main(int /*count*/, char** words) {
  for (int left = std::stoi(words[1]); left > 0; --left) {
    std::thread([] {
      for (;; std::this_thread::sleep_for(100ms)) {
        for (int i = 0; i < 100; ++i) {
          void* volatile block = malloc(200);
          free(block);
        }
      }
    }).detach();
  }
  std::this_thread::sleep_for(3s);
  dprintf(STDOUT_FILENO, "ready\n");
  getchar();
  _exit(0);
}
