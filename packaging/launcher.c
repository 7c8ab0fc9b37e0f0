// bin/dowse in the self-contained tree. It is static, and starts the real program with the loader
// and the libraries that came with it. The loader is libexec/dowse, so that the process has that
// name.
#define _XOPEN_SOURCE 700  // NOLINT(bugprone-reserved-identifier)
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kCannotRun = 126, kLongestPath = PATH_MAX + 32 };

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread.
int main(int count, char** words) {
  char prefix[PATH_MAX];
  if (realpath("/proc/self/exe", prefix) == NULL) {
    perror("dowse: it needs /proc to be mounted: /proc/self/exe");
    return kCannotRun;
  }
  *strrchr(prefix, '/') = '\0';
  char loader[kLongestPath];
  char program[kLongestPath];
  snprintf(loader, sizeof loader, "%s/../libexec/dowse", prefix);
  snprintf(program, sizeof program, "%s/../lib/dowse/dowse", prefix);

  // It is meant for the profiled program, and may need another libc. main() puts it back.
  const char* preload = getenv("LD_PRELOAD");
  if (preload != NULL) setenv("DOWSE_PROGRAMS_PRELOAD", preload, 1);
  unsetenv("LD_PRELOAD");

  char* command[count + 4];
  command[0] = "dowse";
  command[1] = "--library-path";
  command[2] = "$ORIGIN";
  command[3] = program;
  memcpy(&command[4], &words[1], count * sizeof *words);
  execv(loader, command);
  fputs("dowse: its folder is incomplete: ", stderr);
  perror(loader);
  return kCannotRun;
}
// NOLINTEND(concurrency-mt-unsafe)
