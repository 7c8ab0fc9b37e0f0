// plain [LIBRARY]: C that any glibc can run. A fresh thread loads the library, between two marks
// that a trace shows. Then it answers lines as puppet does, and runs each that is a path.
#define _POSIX_C_SOURCE 200809L  // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void* Load(void* path) {
  (void)!access("load", F_OK);
  void* library = dlopen(path, RTLD_NOW);
  (void)!access("loaded", F_OK);
  return library;
}

int main(int count, char** words) {
  pthread_t thread = 0;
  void* library = NULL;
  if (pthread_create(&thread, NULL, Load, count > 1 ? words[1] : "libm.so.6") != 0 ||
      pthread_join(thread, &library) != 0 || library == NULL)
    return 1;
  char line[4096];
  while (fgets(line, sizeof line, stdin) != NULL) {
    char* command = strdup(line);
    // NOLINTNEXTLINE(cert-env33-c,concurrency-mt-unsafe): the call under test
    const int status = line[0] == '/' ? system(command) : printf("%d 0\n", getpid()) < 0;
    free(command);
    if (status != 0 || fflush(stdout) != 0) return 1;
  }
  return 0;
}
