// Pre-fork server shape: only the forked child (no exec) leaks, then exits normally.
// The bytes belong to the child process.
//
// expect: 409600
// root: main
#include <sys/wait.h>

#include "program.h"

int main() {
  pid_t p = fork();
  CHECK(p >= 0);
  if (!p) {
    for (int i = 0; i < 100; i++) LeakHere(4096);
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the call under test
    exit(0);
  }
  int st;
  CHECK(waitpid(p, &st, 0) == p && st == 0);
  SayOk();
}
