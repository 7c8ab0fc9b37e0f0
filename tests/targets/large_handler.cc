// Has no signal stack, so its SA_ONSTACK handler can count on the room of the main one.
//
// expect: 409600
// root: main
#include <csignal>
#include <cstring>

#include "program.h"

int main() {
  struct sigaction action {};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int) {
    char buffer[2 << 20];
    memset(Use(buffer), 1, sizeof buffer);
    BurnCpu(10);
  };
  CHECK(sigaction(SIGUSR1, &action, nullptr) == 0 && raise(SIGUSR1) == 0);
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
}
