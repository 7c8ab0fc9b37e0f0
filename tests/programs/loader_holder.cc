// Answers lines as puppet does. From "hold" on, another thread is inside the loader and waits there
// for the main thread, which allocates for each line.
#include <link.h>

#include <future>
#include <iostream>
#include <string>

#include "program.h"

static std::promise<void> is_inside;
static std::promise<void> may_leave;

static int WaitInside(dl_phdr_info* /*unused*/, size_t /*unused*/, void* /*unused*/) {
  is_inside.set_value();
  may_leave.get_future().wait();
  return 1;
}

int main() {
  std::future<int> holder;
  for (std::string line; std::getline(std::cin, line);) {
    if (line == "hold") {
      holder = std::async(std::launch::async, dl_iterate_phdr, WaitInside, nullptr);
      is_inside.get_future().wait();
    }
    for (int i = 0; i < 10'000; ++i) free(Use(malloc(100)));
    std::cout << getpid() << " 0" << std::endl;
  }
  may_leave.set_value();
}
