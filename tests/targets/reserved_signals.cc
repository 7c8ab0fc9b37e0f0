// Needs the two signals that glibc keeps for itself: one changes ids on all threads, and the other
// cancels a thread. It also resets every handler, as daemons do.
//
// expect: 409600
// root: main
#include <pthread.h>

#include <csignal>
#include <tuple>

#include "program.h"

static void* Burn(void* /*unused*/) {
  for (;; pthread_testcancel()) BurnCpu(2);
}

int main() {
  for (int number = 1; number < NSIG; ++number) std::ignore = signal(number, SIG_DFL);
  BurnCpu(20);
  for (int round = 0; round < 10; round++) {
    pthread_t thread{};
    CHECK(pthread_create(&thread, nullptr, Burn, nullptr) == 0);
    BurnCpu(5);
    CHECK(setuid(getuid()) == 0 && setgid(getgid()) == 0);
    void* result = nullptr;
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED);
  }
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
}
