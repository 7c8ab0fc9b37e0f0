// Burns CPU on signal stacks with barely room for its own handler, and on a nearly full thread
// stack. It must also find no signal stack before it has made one.
//
// expect: 409600
// root: main
#include <alloca.h>
#include <pthread.h>
#include <sys/mman.h>

#include <csignal>
#include <initializer_list>

#include "program.h"

static void* BurnAtTheBrink(void* /*unused*/) {
  pthread_attr_t attributes;
  void* lowest = nullptr;
  size_t size = 0;
  CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
  CHECK(pthread_attr_getstack(&attributes, &lowest, &size) == 0);
  Use(alloca(reinterpret_cast<char*>(&size) - static_cast<char*>(lowest) - 1024));
  BurnCpu(30);
  return nullptr;
}

int main() {
  stack_t stack{};
  CHECK(sigaltstack(nullptr, &stack) == 0 && stack.ss_flags == SS_DISABLE);
  BurnCpu(1);  // Binds the clock's symbol while there is room to.
  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, BurnAtTheBrink, nullptr) == 0);
  CHECK(pthread_join(thread, nullptr) == 0);

  struct sigaction action {};
  action.sa_handler = [](int) { BurnCpu(30); };
  action.sa_flags = SA_ONSTACK;
  CHECK(sigaction(SIGUSR1, &action, nullptr) == 0);
  for (const size_t spare : {6000, 2500, 600}) {
    auto* pages = static_cast<char*>(
        mmap(nullptr, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(mprotect(pages, 4096, PROT_NONE) == 0);
    stack = {pages + 4096, 0, LeastSignalStack() + spare};
    CHECK(sigaltstack(&stack, nullptr) == 0);
    BurnCpu(30);
    CHECK(raise(SIGUSR1) == 0);
  }
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
}
