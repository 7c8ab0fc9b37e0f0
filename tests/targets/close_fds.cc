// Closes every fd above 2, reuses the numbers for its own files, and checks nobody writes to them.
//
// expect: 409600
// root: main
#include <sys/stat.h>

#include "program.h"

int main() {
  free(Use(malloc(1)));
  for (int i = 3; i < 20000; i++) close(i);
  int fd[32];
  for (int& f : fd) {
    char name[] = "/tmp/close_fds.XXXXXX";
    CHECK((f = mkstemp(name)) >= 0);
    unlink(name);
  }
  for (int i = 0; i < 100; i++) {
    for (int j = 0; j < 200; j++) free(Use(malloc(64 + j)));
    LeakHere(4096);
  }
  usleep(100000);
  for (int f : fd) {
    struct stat st;
    CHECK(!fstat(f, &st) && st.st_size == 0);
  }
  SayOk();
}
