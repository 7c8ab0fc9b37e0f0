// A fast timer's handler allocates while its thread is in the middle of writing a record. The two
// use different bins of glibc's thread cache, which is what makes that safe.
//
// needs: glibc 2.26
// expect: 409600
// root: main
#include <sys/time.h>

#include <csignal>

#include "program.h"

static volatile sig_atomic_t ticks;

KEEP void Handler(int /*signal*/) {
  free(Use(malloc(500)));
  ticks = ticks + 1;
}

int main() {
  free(Use(malloc(24)));
  Handler(0);
  CHECK(signal(SIGALRM, Handler) != SIG_ERR);
  const itimerval fast{{0, 100}, {0, 100}};
  CHECK(setitimer(ITIMER_REAL, &fast, nullptr) == 0);
  while (ticks < 1000) free(Use(malloc(24)));
  CHECK(signal(SIGALRM, SIG_IGN) != SIG_ERR);
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
}
