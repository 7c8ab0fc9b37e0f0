// The pointer lies past the requested size.
// expect: Keep stable
#include <malloc.h>

#include "verdicts/verdict.h"

char** volatile table;
KEEP char* Keep() { return MAKE(char, 500); }

int main() {
  table = MAKE(char*, 9);
  table[malloc_usable_size(table) / 8 - 1] = Keep();
}
