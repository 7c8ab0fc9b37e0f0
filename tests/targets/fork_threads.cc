// Forks 100 times while three threads allocate; each child allocates and calls _exit.
//
// expect: 409600
// root: main
#include <pthread.h>
#include <sys/wait.h>
#include <atomic>

#include "program.h"

static std::atomic<bool> stop;

static void* Churn(void*) {
  for (int i = 0; i < 2000000 && !stop; i++) {
    free(Use(malloc(16 + i % 4000)));
    if (i % 256 == 0) usleep(50);
  }
  return nullptr;
}

int main() {
  pthread_t t[3];
  for (auto& x : t) CHECK(!pthread_create(&x, nullptr, Churn, nullptr));
  for (int i = 0; i < 100; i++) {
    pid_t p = fork();
    CHECK(p >= 0);
    if (!p) {
      alarm(5);  // A deadlocked child dies and fails the parent's check.
      for (int j = 0; j < 50; j++) free(Use(malloc(100 + j)));
      _exit(0);
    }
    int st;
    CHECK(waitpid(p, &st, 0) == p && st == 0);
    LeakHere(4096);
  }
  stop = true;
  for (auto& x : t) pthread_join(x, nullptr);
  SayOk();
}
