// ignored_signals MODE: has no handlers, so no epoll_wait may fail, however many children end. Its
// main thread forks, or both threads do. It prints "ready", and "ok" after a line of input.
#include <sys/epoll.h>
#include <sys/wait.h>

#include <string>
#include <thread>

#include "program.h"

static void Serve(int children) {
  const int epoll = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
  for (int count = 0; count == 0;) {
    for (int child = 1; child <= children; ++child) {
      if (fork() == 0) usleep(2000 * child), _exit(0);
    }
    count = epoll_wait(epoll, &event, 1, children != 0 ? 15 : -1);
    CHECK(count >= 0);
    while (children != 0 && waitpid(-1, nullptr, WNOHANG | __WNOTHREAD) > 0) Barrier();
  }
}

int main(int /*count*/, char** words) {
  const bool both_fork = std::string(words[1]) == "both_fork";
  std::thread other(Serve, both_fork ? 1 : 0);
  CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
  Serve(both_fork ? 1 : 8);
  other.join();
  SayOk();
}
