// Ten swapcontext coroutines on 64 KiB guarded stacks leak between switches.
//
// needs: glibc
// expect: 409600
// root: CoroutineMain
#include <sys/mman.h>
#include <ucontext.h>

#include "program.h"

static ucontext_t scheduler, co[10];

KEEP void CoroutineMain(int id) {
  for (int i = 0; i < 10; i++) {
    LeakHere(4096);
    swapcontext(&co[id], &scheduler);
  }
}

int main() {
  const size_t size = 65536, page = 4096;
  for (volatile int i = 0; i < 10; i = i + 1) {
    char* m = (char*)mmap(nullptr, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(m != MAP_FAILED &&
          !mprotect(m + page, size, PROT_READ | PROT_WRITE));  // Guards at both ends.
    getcontext(&co[i]);
    co[i].uc_stack.ss_sp = m + page;
    co[i].uc_stack.ss_size = size;
    co[i].uc_link = &scheduler;
    makecontext(&co[i], (void (*)())CoroutineMain, 1, i);
  }
  for (volatile int n = 0; n < 110; n = n + 1) swapcontext(&scheduler, &co[n % 10]);
  SayOk();
}
