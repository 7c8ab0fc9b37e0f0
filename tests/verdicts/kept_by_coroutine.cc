// A suspended coroutine, whose stack is itself a block.
// expect: Keep stable
#include <ucontext.h>

#include "verdicts/verdict.h"

ucontext_t caller;
ucontext_t coroutine;
KEEP char* Keep() { return MAKE(char, 500); }
KEEP void Body() {
  char* volatile block = Keep();
  swapcontext(&coroutine, &caller);
  free(block);
}

int main() {
  getcontext(&coroutine);
  coroutine.uc_stack = {MAKE(char, 65536), 0, 65536};
  makecontext(&coroutine, Body, 0);
  swapcontext(&caller, &coroutine);
}
