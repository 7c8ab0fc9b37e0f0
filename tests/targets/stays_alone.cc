// Checks that it has no thread, descriptor, child or signal setting that it did not make.
//
// needs: glibc 2.32
// expect: 409600
// root: main
#include <fcntl.h>
#include <sys/single_threaded.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "program.h"

int main() {
  for (int i = 0; i < 100; i++) LeakHere(4096);
  for (int fd = 3; fd < 4096; fd++) CHECK(fcntl(fd, F_GETFD) < 0);
  CHECK(__libc_single_threaded &&
        std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}) == 1);
  CHECK(waitpid(-1, nullptr, WNOHANG) < 0);
  sigset_t blocked{};
  CHECK(pthread_sigmask(SIG_BLOCK, nullptr, &blocked) == 0 && sigisemptyset(&blocked));
  for (int signal = 1; signal < 32; signal++) {
    struct sigaction action {};
    CHECK(sigaction(signal, nullptr, &action) == 0);
    CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
  }
  SayOk();
}
