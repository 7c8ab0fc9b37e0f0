// Children made in ways that skip fork's handlers. They leak, and so does the parent after each.
//
// needs: glibc 2.34
// expect: 409600
// root: main
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "program.h"

static void Await(long child) {
  int status = -1;
  CHECK(waitpid(static_cast<pid_t>(child), &status, 0) == child && status == 0);
}

int main() {
  for (int i = 0; i < 20; i++) {
    LeakHere(8192);
    const long child = i % 2 == 0 ? _Fork() : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
      LeakHere(8192);
      _exit(0);
    }
    Await(child);
    const pid_t sharer = vfork();
    if (sharer == 0) {
      LeakHere(4096);  // In the parent's heap.
      execl("/bin/true", "true", nullptr);
      _exit(1);
    }
    Await(sharer);
  }
  SayOk();
}
