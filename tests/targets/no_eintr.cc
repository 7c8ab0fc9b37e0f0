// Treats EINTR from poll, nanosleep, epoll_wait or select as fatal, while this and another thread
// burn CPU.
//
// expect: 409600
// root: main
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <atomic>
#include <csignal>
#include <ctime>

#include "program.h"

static std::atomic<bool> stop;

static void* Burn(void*) {
  sigset_t all;  // As in many servers, workers block signals, so process-directed ones go to the
                 // sleeper.
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  for (long i = 0; i < 20000000000 && !stop; i++) Barrier();
  return nullptr;
}

int main() {
  pthread_t t;
  CHECK(!pthread_create(&t, nullptr, Burn, nullptr));
  int ep = epoll_create1(0);
  for (int i = 0; i < 100; i++) {
    for (int j = 0; j < 1000000; j++) Barrier();
    timespec ts = {0, 1000000};
    timeval tv = {0, 1000};
    epoll_event ev;
    CHECK(poll(nullptr, 0, 1) == 0);
    CHECK(nanosleep(&ts, nullptr) == 0);
    CHECK(epoll_wait(ep, &ev, 1, 1) == 0);
    CHECK(select(0, nullptr, nullptr, nullptr, &tv) == 0);
    LeakHere(4096);
  }
  stop = true;
  pthread_join(t, nullptr);
  SayOk();
}
