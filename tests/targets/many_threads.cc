// Runs 10,000 short threads, eight at a time; each leaks 64 bytes.
//
// expect: 640000
// root: ThreadMain
#include <pthread.h>

#include "program.h"

KEEP void* ThreadMain(void*) {
  free(Use(malloc(500)));
  LeakHere(64);
  return nullptr;
}

int main() {
  for (int i = 0; i < 1250; i++) {
    pthread_t t[8];
    for (auto& x : t) CHECK(!pthread_create(&x, nullptr, ThreadMain, nullptr));
    for (auto& x : t) pthread_join(x, nullptr);
  }
  SayOk();
}
