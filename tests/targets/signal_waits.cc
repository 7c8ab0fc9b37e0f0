// Blocks every signal, burns CPU, and expects to collect only the one that it sent itself. It does
// so through libc and by raw system calls, which can also block the signals that libc reserves.
//
// expect: 409600
// root: main
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include <csignal>
#include <cstdint>

#include "program.h"

int main() {
  const timespec at_once{};
  sigset_t all;
  sigset_t pending{};
  sigfillset(&all);
  CHECK(pthread_sigmask(SIG_BLOCK, &all, nullptr) == 0);
  const int fd = signalfd(-1, &all, SFD_NONBLOCK);
  BurnCpu(40);
  signalfd_siginfo taken{};
  CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
  CHECK(read(fd, &taken, sizeof taken) < 0 && sigtimedwait(&all, nullptr, &at_once) < 0);
  int number = 0;
  CHECK(raise(SIGUSR1) == 0 && sigwait(&all, &number) == 0 && number == SIGUSR1);

  const uint64_t really_all = UINT64_MAX;
  CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &really_all, nullptr, sizeof really_all) == 0);
  BurnCpu(40);
  CHECK(syscall(SYS_rt_sigtimedwait, &really_all, nullptr, &at_once, sizeof really_all) < 0);
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
}
