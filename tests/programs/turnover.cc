// A full cache that only replaces its entries, with or without a leak beside it. It answers each
// line of its input as puppet does, and "serve" works for a while. "drain" frees old entries
// without replacing them, and "clear" frees them all. "escape" allocates through a pointer to
// malloc that lies on the heap, where only ptrace finds it.
//
// Usage: turnover in-order|at-random SIZES LEAKED_BYTES. SIZES is `same`, `varied`, `shrinking` or
// `growing`, which says how a new entry's size compares with an old one's.
#include <iostream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "verdicts/verdict.h"

constexpr size_t kEntries = 60'000;
std::vector<void*> entries(kEntries);
std::minstd_rand random_numbers;  // NOLINT(cert-msc32-c,cert-msc51-cpp)

KEEP void Replace(size_t index, size_t bytes) {
  void* entry = memset(MAKE(char, bytes), 1, bytes);
  free(entries[index]);
  entries[index] = entry;
}

KEEP void Leak(size_t bytes) {
  memset(MAKE(char, bytes), 1, bytes);
  Barrier();
}

KEEP void Drop(size_t index) {
  free(std::exchange(entries[index % kEntries], nullptr));
  Barrier();
}

KEEP void Churn() {
  free(MAKE(char, 1000));
  Barrier();
}

int main(int /*count*/, char** words) {
  const bool is_in_order = std::string(words[1]) == "in-order";
  const std::string sizes = words[2];
  const size_t leaked_bytes = std::stoul(words[3]);
  const auto new_size = [&](bool is_old) -> size_t {
    if (sizes == "varied") return 100 + random_numbers() % 1800;
    if (sizes == "same" || is_old) return 1000;
    return sizes == "growing" ? 1500 : 300;
  };
  for (size_t i = 0; i < kEntries; ++i) Replace(i, new_size(true));
  const std::vector<void* (*)(size_t)> copied{malloc};
  Use(const_cast<void*>(static_cast<const void*>(copied.data())));
  size_t next = 0;
  for (std::string command; std::getline(std::cin, command);) {
    for (int i = 0; command == "escape" && i < 600; ++i)
      Use(memset(copied[0](100'000), 1, 100'000));
    for (size_t i = 0; command == "clear" && i < kEntries; ++i) Drop(i);
    if (command == "drain") {
      Paced([&](int /*step*/) {
        for (int i = 0; i < 40; ++i) Drop(next++);
        for (int i = 0; i < 12; ++i) Leak(leaked_bytes);
      });
    }
    if (command == "serve") {
      Paced([&](int /*step*/) {
        for (int i = 0; i < 40; ++i) {
          Replace((is_in_order ? next++ : random_numbers()) % kEntries, new_size(false));
          Churn();
          if (leaked_bytes != 0 && i % 10 == 0) Leak(leaked_bytes);
        }
      });
    }
    std::cout << getpid() << " 0" << std::endl;
  }
}
