// Has so many mappings that each fork outlasts several ticks. A signal restarts a fork.
//
// expect: 409600
// root: main
#include <sys/mman.h>
#include <sys/wait.h>

#include "program.h"

int main() {
  for (int i = 0; i < 30'000; i++) {
    void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE | (i % 2 != 0 ? PROT_EXEC : 0),
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(page != MAP_FAILED);
  }
  for (int i = 0; i < 3; i++) {
    if (fork() == 0) _exit(0);
    int status = -1;
    CHECK(wait(&status) > 0 && status == 0);
  }
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
}
