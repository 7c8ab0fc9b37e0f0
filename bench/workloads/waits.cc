// waits SECONDS: allocates from many stacks once a line arrives. It prints the longest time that
// one call slept, in seconds, and the share of the time spent so. Waiting for a CPU does not count.
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <random>
#include <string>
#include <utility>

[[gnu::noipa, gnu::noinline]] static void* Descend(unsigned path, int depth) {
  void* block = nullptr;
  if (depth == 0) {
    block = malloc(2000);
  } else if (path % 2 != 0) {
    block = Descend(path / 2, depth - 1);
    asm volatile("nop");
  } else {
    block = Descend(path / 2, depth - 1);
  }
  asm volatile("" : "+r"(block));
  return block;
}

static double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static double QueuedSeconds() {
  double running = 0;
  double queued = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running >> queued;
  return queued / 1e9;
}

static long Sleeps() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

int main(int /*count*/, char** words) {
  std::cout << "ready" << std::endl;
  std::cin.get();
  const double seconds = std::stod(words[1]);
  std::minstd_rand random(1);  // NOLINT(cert-msc51-cpp)
  double longest = 0;
  double total = 0;
  double queued = QueuedSeconds();
  long sleeps = Sleeps();
  for (double before = Now(), end = before + seconds; before < end; before = Now()) {
    free(Descend(random(), 12));
    const double took = Now() - before;
    if (took < 30e-6) continue;
    const double was_queued = std::exchange(queued, QueuedSeconds());
    const long slept_before = std::exchange(sleeps, Sleeps());
    const double slept = sleeps != slept_before ? std::max(took - (queued - was_queued), 0.0) : 0;
    longest = std::max(longest, slept);
    total += slept;
  }
  std::cout << longest << " " << total / seconds << std::endl;
}
