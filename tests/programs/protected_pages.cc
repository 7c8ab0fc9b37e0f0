// protected_pages MODE: changes the protection of its own pages, then answers lines as puppet does.
// flags: -Wl,-z,now,-z,relro
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <thread>

#include "program.h"

constexpr size_t kPage = 4096;

struct alignas(kPage) Table {
  void* (*volatile take)(size_t) = malloc;
  void (*volatile give)(void*) = free;
  volatile long changes = 0;
};
static Table table;

extern "C" void* volatile _GLOBAL_OFFSET_TABLE_[];  // NOLINT(bugprone-reserved-identifier)

static void Protect(const volatile void* address, int protection) {
  const uintptr_t page = reinterpret_cast<uintptr_t>(address) & ~(kPage - 1);
  CHECK(mprotect(reinterpret_cast<void*>(page), kPage, protection) == 0);
}

static void ChangeTableForEver() {
  for (;;) {
    Protect(&table, PROT_READ | PROT_WRITE);
    table.changes = table.changes + 1;
    Protect(&table, table.changes % 2 != 0 ? PROT_READ : PROT_NONE);
  }
}

int main(int /*count*/, char** words) {
  const std::string mode = words[1];
  void* volatile* const slot = &_GLOBAL_OFFSET_TABLE_[3];
  if (mode == "frozen_table") Protect(&table, PROT_READ);
  if (mode == "hidden_table") Protect(&table, PROT_NONE);
  if (mode == "changing_table") std::thread(ChangeTableForEver).detach();
  if (mode == "writable_got") Protect(slot, PROT_READ | PROT_WRITE);
  if (mode == "executable_got") Protect(slot, PROT_READ | PROT_EXEC);
  for (std::string line; std::getline(std::cin, line);) {
    LeakHere(100);
    if (mode == "frozen_table") table.give(table.take(100));
    if (mode == "writable_got") *slot = *slot;
    // This hangs if a fault has left the loader's lock taken.
    std::thread([] { CHECK(dlclose(dlopen("libanl.so.1", RTLD_NOW)) == 0); }).join();
    std::cout << getpid() << " 0" << std::endl;
  }
}
