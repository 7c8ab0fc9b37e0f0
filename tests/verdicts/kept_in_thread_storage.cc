// Thread-local variables and keys.
// expect: Keep stable
#include <pthread.h>

#include "verdicts/verdict.h"

thread_local char* volatile own;
KEEP char* Keep() { return MAKE(char, 500); }

int main() {
  pthread_key_t key = 0;
  pthread_key_create(&key, nullptr);
  pthread_setspecific(key, Keep());
  own = Keep();
}
