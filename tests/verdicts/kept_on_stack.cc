// It exits while a caller still holds the block.
// expect: Keep stable

#include "verdicts/verdict.h"

KEEP char* Keep() { return MAKE(char, 500); }
KEEP void Quit() { exit(0); }  // NOLINT(concurrency-mt-unsafe)

int main() {
  char* in_register = Keep();
  char* volatile in_memory = Keep();
  Quit();
  free(in_register);
  free(in_memory);
}
