// Leaks from every kind of destructor. Each size is a different power of two.
//
// expect: 126976
// root: exit|pthread_exit|start_thread|clone3|libc.so.6+
#include <pthread.h>

#include <thread>

#include "program.h"

struct LeakAtEnd {
  size_t bytes;
  ~LeakAtEnd() {
    LeakHere(bytes);
    Barrier();
  }
};
static const LeakAtEnd kGlobal{4096};

[[gnu::destructor]] static void LibraryDestructor() {
  LeakHere(8192);
  SayOk();
}

int main() {
  CHECK(atexit([] { LeakHere(16384); }) == 0);
  std::thread([] {
    thread_local LeakAtEnd local{32768};
    pthread_key_t key;
    CHECK(pthread_key_create(&key, [](void*) { LeakHere(65536); }) == 0);
    pthread_setspecific(key, &local);
  }).join();
}
