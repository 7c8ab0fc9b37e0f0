// Streams, the environment, a locale and a library that is never closed.
// expect: Keep stable
#include <dlfcn.h>
#include <clocale>

#include "verdicts/verdict.h"

KEEP void Keep() {
  CHECK(putenv(strdup("DOWSE_TEST=1")) == 0);  // NOLINT(concurrency-mt-unsafe)
  CHECK(fputs("text", fopen("/dev/null", "w")) >= 0);
  CHECK(setlocale(LC_ALL, "C.UTF-8"));  // NOLINT(concurrency-mt-unsafe)
  CHECK(dlopen("libm.so.6", RTLD_NOW) && dlopen("libresolv.so.2", RTLD_NOW));
  static char* volatile own;
  own = MAKE(char, 8);
  Use(own);
}

int main() { Keep(); }
