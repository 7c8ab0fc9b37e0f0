// A thread is blocked half way through a write, and only its stack points to a block. It answers as
// puppet does; "drain" lets the write finish, and gives what that returned.
#include <sys/ioctl.h>

#include <array>
#include <future>
#include <iostream>
#include <string>

#include "program.h"

namespace {

std::array<char, 1 << 20> text;
std::array<int, 2> ends;

KEEP long Write() {
  void* volatile held = Use(malloc(5000));
  const long written = write(ends[1], text.data(), text.size());
  close(ends[1]);
  free(held);
  return written;
}

}  // namespace

int main() {
  std::future<long> writer;
  for (std::string command; std::getline(std::cin, command);) {
    long answer = 0;
    if (command == "block") {
      if (pipe(ends.data()) != 0) return 1;
      writer = std::async(std::launch::async, Write);
      for (int queued = 0; queued == 0;) ioctl(ends[0], FIONREAD, &queued);
    }
    if (command == "drain") {
      for (std::array<char, 4096> part{}; read(ends[0], part.data(), part.size()) > 0;) continue;
      answer = writer.get();
    }
    std::cout << getpid() << " " << answer << std::endl;
  }
}
