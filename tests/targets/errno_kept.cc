// Checks that successful malloc, calloc, realloc and free leave errno alone, as they do under plain
// glibc. POSIX promises this only for free; for the others it is glibc behaviour that programs rely
// on.
//
// expect: 409600
// flags: -fno-builtin
// root: main
#include <pthread.h>
#include <cerrno>

#include "program.h"

static void* ThreadMain(void*) {
  for (int i = 0; i < 5000; i++) {
    errno = 1234;
    void* p = Use(i & 1 ? malloc(16 + i) : calloc(1, 16 + i));
    CHECK(errno == 1234);
    p = Use(realloc(p, 9000));
    CHECK(errno == 1234);
    free(p);
    Barrier();
    CHECK(errno == 1234);
  }
  return nullptr;
}

int main() {
  ThreadMain(nullptr);
  pthread_t t;
  CHECK(!pthread_create(&t, nullptr, ThreadMain, nullptr));
  pthread_join(t, nullptr);
  for (int i = 0; i < 100; i++) {
    errno = 4321;
    LeakHere(4096);
    CHECK(errno == 4321);
  }
  SayOk();
}
