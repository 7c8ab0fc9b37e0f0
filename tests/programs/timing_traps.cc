// timing_traps SCENE: spends its time in a way that a sampler could charge to the wrong place.
#include <poll.h>
#include <pthread.h>
#include <threads.h>

#include <csignal>
#include <dowse/dowse.hpp>
#include <map>
#include <string>
#include <thread>

#include "program.h"

KEEP void Wait(useconds_t microseconds) {
  usleep(microseconds);
  Barrier();
}

KEEP void Labelled(const char* value, void (*wait)()) {
  const dowse::Label label("phase", value);
  wait();
}
KEEP void WaitA() { Wait(100), Barrier(); }
KEEP void WaitB() { Wait(100), Barrier(); }

static void Labels() {
  for (int i = 0; i < 3000; ++i) {
    Labelled("a", WaitA);
    Labelled("b", WaitB);
  }
}

KEEP void Idle() { Wait(4000), Barrier(); }

// Prints the nanoseconds spent in Idle.
static void BriefWaits() {
  int64_t idle = 0;
  for (int round = 0; round < 250; ++round) {
    for (int i = 0; i < 60; ++i) Wait(1);
    idle -= dowse_now();
    Idle();
    idle += dowse_now();
  }
  printf("%ld\n", idle);
}

KEEP void Work() { BurnCpu(300), Barrier(); }

static void OwnTimer() {
  CHECK(signal(SIGPROF, [](int) {}) != SIG_ERR);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGPROF;
  event._sigev_un._tid = gettid();
  timer_t timer{};
  const itimerspec often{{0, 1'000'000}, {0, 1'000'000}};
  CHECK(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &often, nullptr) == 0);
  Work();
}

static void C11Thread() {
  thrd_t thread{};
  int result = 0;
  CHECK(thrd_create(
            &thread, [](void*) { return Work(), 7; }, nullptr) == thrd_success);
  CHECK(thrd_join(thread, &result) == thrd_success && result == 7);
}

static void MainExits() {
  std::thread([] { Wait(300'000), Work(); }).detach();
  pthread_exit(nullptr);
}

// Finished leaves return addresses where Blocked later has an unused buffer.
KEEP void Nothing() {}
static void (*volatile indirect)() = Nothing;
KEEP void Finished() {
  char buffer[200];
  Use(buffer);
  indirect();
}
KEEP void Blocked() {
  char buffer[1000];
  Use(buffer);
  poll(nullptr, 0, 300);
}
KEEP void StaleFrames() {
  poll(nullptr, 0, 0);
  Finished();
  indirect = Blocked;
  indirect();
}

int main(int /*count*/, char** words) {
  const std::map<std::string, void (*)()> scenes = {
      {"labels", Labels}, {"brief", BriefWaits},     {"own timer", OwnTimer},
      {"c11", C11Thread}, {"main exits", MainExits}, {"stale", StaleFrames}};
  scenes.at(words[1])();
}
