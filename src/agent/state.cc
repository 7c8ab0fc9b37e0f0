#include "agent/state.h"

#include <algorithm>
#include <ctime>

namespace dowse::agent {

constinit Session session;
constinit InheritedState inherited;
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState this_thread;

// This clock can be too coarse to order two records, so no two readings are allowed to be equal.
uint64_t ReadMonotonicClock() {
  timespec clock{};
  SystemCall(SYS_clock_gettime, CLOCK_MONOTONIC, &clock);
  const uint64_t nanoseconds = clock.tv_sec * uint64_t{1'000'000'000} + clock.tv_nsec;
  uint64_t last = session.last_time.load();
  while (!session.last_time.compare_exchange_weak(last, std::max(nanoseconds, last + 1))) {
  }
  return std::max(nanoseconds, last + 1);
}

}  // namespace dowse::agent
