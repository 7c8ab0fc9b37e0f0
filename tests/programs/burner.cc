// burner THREADS MILLISECONDS: each thread spends that much CPU time, split 50/30/20 among three
// functions. It prints the process's CPU clock. With THREADS 0, it sleeps half its time instead.
#include <pthread.h>

#include <chrono>
#include <cstdint>
#include <ctime>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

static int64_t Read(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

[[gnu::always_inline]] inline void Spin(clockid_t clock, int64_t nanoseconds) {
  for (const int64_t end = Read(clock) + nanoseconds; Read(clock) < end;) {
    for (int i = 0; i < 200'000; ++i) Barrier();
  }
}

KEEP void Half(int64_t whole) { Spin(CLOCK_THREAD_CPUTIME_ID, whole / 2); }
KEEP void Third(int64_t whole) { Spin(CLOCK_THREAD_CPUTIME_ID, whole * 3 / 10); }
KEEP void Fifth(int64_t whole) { Spin(CLOCK_THREAD_CPUTIME_ID, whole / 5); }

KEEP void Burn(int index, int64_t nanoseconds) {
  pthread_setname_np(pthread_self(), ("burner" + std::to_string(index)).c_str());
  Half(nanoseconds);
  Third(nanoseconds);
  Fifth(nanoseconds);
  Barrier();
}

KEEP void Work(int64_t nanoseconds) { Spin(CLOCK_MONOTONIC, nanoseconds); }

KEEP void Rest(int64_t nanoseconds) {
  const timespec time{0, nanoseconds};
  CHECK(nanosleep(&time, nullptr) == 0);
}

int main(int /*count*/, char** words) {
  const int count = std::stoi(words[1]);
  const int64_t nanoseconds = std::stol(words[2]) * 1'000'000;
  if (count == 0) {
    const int64_t start = Read(CLOCK_MONOTONIC);
    int64_t rested = 0;
    for (int round = 0; round < 10; ++round) {
      Work(nanoseconds / 20);
      rested -= Read(CLOCK_MONOTONIC);
      Rest(nanoseconds / 20);
      rested += Read(CLOCK_MONOTONIC);
    }
    printf("%ld %ld\n", rested, Read(CLOCK_MONOTONIC) - start);
    return 0;
  }
  std::vector<std::thread> threads;
  for (int index = 1; index < count; ++index) threads.emplace_back(Burn, index, nanoseconds);
  Burn(0, nanoseconds);
  for (std::thread& thread : threads) thread.join();
  printf("%ld\n", Read(CLOCK_PROCESS_CPUTIME_ID));
}
