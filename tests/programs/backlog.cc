// Answers lines as puppet does, with work that floods the collector.
#include <sys/mman.h>

#include <iostream>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

static std::vector<void*> blocks;

// Each path has a stack of its own, which makes for long records.
KEEP void* Descend(unsigned path, int depth) {
  void* block = nullptr;
  if (depth == 0) {
    block = malloc(2000);
  } else if (path % 2 != 0) {
    block = Descend(path / 2, depth - 1);
    asm volatile("nop");
  } else {
    block = Descend(path / 2, depth - 1);
  }
  return Use(block);
}

KEEP void Churn(long count) {
  static std::minstd_rand random(1);
  for (; count != 0; --count) free(Descend(random(), 12));
}

KEEP void Fill(long count) {
  for (; count != 0; --count) blocks.push_back(Use(malloc(256)));
}

// Under a stack that takes a whole copy, and that the collector has not seen.
KEEP void Deep(long count) {
  char filler[60'000];
  Use(filler);
  for (; count != 0; --count) free(Use(malloc(30'000'000)));
}

static std::vector<void*> mappings;

KEEP void Map(long count) {
  for (; count != 0; --count)
    mappings.push_back(mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

// The oldest mappings go last, after a flood of others.
static void Unmap(long flood) {
  for (; flood != 0; --flood) {
    Map(1);
    munmap(mappings.back(), 4096);
    mappings.pop_back();
  }
  for (void* mapping : mappings) munmap(mapping, 4096);
}

static void Release(long /*unused*/) {
  for (void* block : blocks) free(block);
  blocks.clear();
}

static void InThreads(long count) {
  for (; count != 0; --count) std::thread(Churn, 100).join();
}

int main() {
  blocks.reserve(1'000'000);
  const std::map<std::string, void (*)(long)> commands = {
      {"hello", [](long) {}}, {"churn", Churn},       {"fill", Fill},
      {"deep", Deep},         {"map", Map},           {"unmap", Unmap},
      {"release", Release},   {"threads", InThreads}, {"leak", [](long size) { LeakHere(size); }}};
  for (std::string command, argument; std::cin >> command && std::getline(std::cin, argument);) {
    commands.at(command)(argument.empty() ? 0 : std::stol(argument));
    std::cout << getpid() << " 0" << std::endl;
  }
}
