// Only the kernel has the pointer.
// expect: Keep stable
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "verdicts/verdict.h"

KEEP void Keep(int epoll) {
  epoll_event event{EPOLLIN, {MAKE(char, 500)}};
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, eventfd(0, 0), &event) == 0);
}

int main() {
  const int epoll = epoll_create1(0);
  for (int i = 0; i < 10; ++i) Keep(epoll);
}
