// A service with a leak, a cache without a bound, and a large buffer that does no harm. It answers
// each line of its input as puppet does; "serve" works for a while, and "exit" and "kill" end it.
#include <array>
#include <csignal>
#include <iostream>
#include <string>
#include <unordered_map>
#include <vector>

#include "verdicts/verdict.h"

std::vector<char> buffer;
std::unordered_map<int, std::array<char, 4000>> cache;

KEEP void MakeBuffer() {
  buffer.assign(32 << 20, 1);
  Barrier();
}
KEEP void Remember(int key) {
  cache[key].fill(1);
  Barrier();
}
KEEP void Answer() {
  memset(MAKE(char, 3000), 1, 3000);
  Barrier();
}

int main() {
  int key = 0;
  for (std::string command; std::getline(std::cin, command);) {
    if (command == "exit") exit(0);  // NOLINT(concurrency-mt-unsafe)
    if (command == "kill") raise(SIGKILL);
    if (command == "serve") {
      if (buffer.empty()) MakeBuffer();
      Paced([&](int /*step*/) {
        for (int i = 0; i < 4; ++i) Remember(++key), Answer();
      });
    }
    std::cout << getpid() << " 0" << std::endl;
  }
}
