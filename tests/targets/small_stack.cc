// Leaks from threads with 16 KiB of stack, of which they have used half.
//
// expect: 409600
// flags: -Wl,-z,now
// root: ThreadMain
#include <pthread.h>

#include "program.h"

KEEP void* ThreadMain(void* /*unused*/) {
  char filler[8192];
  Use(filler);
  for (int i = 0; i < 10; i++) LeakHere(4096);
  return Use(filler);
}

int main() {
  pthread_attr_t attributes;
  CHECK(pthread_attr_init(&attributes) == 0);
  // AArch64 allows none that small.
  CHECK(pthread_attr_setstacksize(&attributes, 16384) == 0 ||
        pthread_attr_setstacksize(&attributes, sysconf(_SC_THREAD_STACK_MIN)) == 0);
  for (int i = 0; i < 10; i++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, ThreadMain, nullptr) == 0);
    pthread_join(thread, nullptr);
  }
  SayOk();
}
