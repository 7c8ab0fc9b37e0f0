// A fast timer's handler forks while its thread is in the middle of writing a record, and the child
// goes back to finish it.
//
// needs: glibc 2.34
// expect: 409600
// root: main
#include <sys/time.h>
#include <sys/wait.h>

#include <csignal>

#include "program.h"

static volatile sig_atomic_t forks;
static volatile sig_atomic_t is_child;

static void Handler(int /*signal*/) {
  const pid_t child = forks % 2 != 0 ? fork() : _Fork();
  is_child = child == 0;
  int status = 0;
  CHECK(is_child || (waitpid(child, &status, 0) == child && status == 0));
  forks = forks + 1;
  const itimerval soon{{}, {0, 200}};
  if (!is_child && forks < 100) setitimer(ITIMER_REAL, &soon, nullptr);
}

int main() {
  free(Use(malloc(24)));
  CHECK(signal(SIGALRM, Handler) != SIG_ERR && raise(SIGALRM) == 0);
  while (forks < 100 && !is_child) free(Use(malloc(24)));
  if (is_child) _exit(0);
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
}
