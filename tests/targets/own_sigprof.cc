// Uses SIGPROF itself: expects no ticks before it arms ITIMER_PROF, some while armed, and its
// handler intact.
//
// expect: 409600
// root: main
#include <sys/time.h>
#include <csignal>
#include <ctime>

#include "program.h"

static volatile sig_atomic_t ticks;

static void Tick(int) { ticks = ticks + 1; }

static void Burn(long ms) {
  timespec a, b;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &a);
  do {
    for (int j = 0; j < 100000; j++) Barrier();
    free(Use(malloc(100)));
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &b);
  } while ((b.tv_sec - a.tv_sec) * 1000 + (b.tv_nsec - a.tv_nsec) / 1000000 < ms);
}

int main() {
  struct sigaction sa = {}, now;
  sa.sa_handler = Tick;
  sa.sa_flags = SA_RESTART;
  CHECK(!sigaction(SIGPROF, &sa, nullptr));
  Burn(100);
  CHECK(ticks == 0);
  itimerval on = {{0, 10000}, {0, 10000}}, off = {};
  CHECK(!setitimer(ITIMER_PROF, &on, nullptr));
  for (int i = 0; i < 100; i++) {
    Burn(3);
    LeakHere(4096);
  }
  CHECK(!setitimer(ITIMER_PROF, &off, nullptr));
  CHECK(ticks >= 5);
  CHECK(!sigaction(SIGPROF, nullptr, &now) && now.sa_handler == Tick);
  SayOk();
}
