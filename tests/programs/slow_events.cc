// Uses the event API once for each line of its input, and answers as puppet does.
#include <dowse/dowse.hpp>
#include <iostream>
#include <string>

#include "program.h"

static const dowse::Heap pool("pool");
static const dowse::Heap arena("arena");

KEEP void FillHeaps() {
  static uintptr_t id = 0;
  for (int i = 0; i < 1000; ++i) {
    pool.Allocated(reinterpret_cast<void*>(++id), 100);
    arena.Allocated(reinterpret_cast<void*>(++id), 1000);
  }
}

int main() {
  LeakHere(1111);
  for (std::string line; std::getline(std::cin, line);) {
    if (line == "work") {
      const dowse::Span span("test", "work");
      FillHeaps();
      LeakHere(3000);
    }
    std::cout << getpid() << " " << dowse_is_recording() << std::endl;
  }
}
