// live_blocks COUNT
//
// Keeps that many small blocks, prints a line, and ends with its input.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

int main(int /*count*/, char** words) {
  for (long left = std::stol(words[1]); left > 0; --left) {
    [[maybe_unused]] void* volatile block = malloc(16 + left % 64);
  }
  dprintf(STDOUT_FILENO, "ready\n");
  getchar();
}
