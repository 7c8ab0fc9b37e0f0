// Leaks, then calls abort(); its SIGABRT handler turns that into exit 0 by a raw system call. With
// any argument it really dies of SIGABRT.
//
// expect: 409600
// root: main
#include <sys/syscall.h>
#include <csignal>

#include "program.h"

int main(int argc, char**) {
  if (argc == 1) signal(SIGABRT, [](int) { syscall(SYS_exit_group, 0); });
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
  abort();
}
