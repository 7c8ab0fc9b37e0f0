// Execs itself three times (execl, execv, execve); only the last image leaks.
// The bytes belong to the fourth image of the same PID.
//
// expect: 409600
// root: main

#include "program.h"

int main(int argc, char** argv) {
  int stage = argc > 1 ? atoi(argv[1]) : 0;
  free(Use(malloc(5000)));
  char self[4096] = {}, next[] = {char('1' + stage), 0};
  CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  char* args[] = {self, next, nullptr};
  if (stage == 0) execl(self, self, next, (char*)nullptr);
  if (stage == 1) execv(self, args);
  if (stage == 2) execve(self, args, environ);
  CHECK(stage == 3);
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
}
