// locking THREADS ROUNDS WORK: each thread takes one mutex that often, with WORK steps of computing
// inside and as many outside. It prints the nanoseconds of a round, in the best of 20 parts and on
// the whole.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

static std::mutex mutex;

static double Now() {
  return static_cast<double>(std::chrono::steady_clock::now().time_since_epoch().count());
}

static void Compute(long steps) {
  for (unsigned long value = 1; steps != 0; --steps) {
    value *= 0x9e3779b97f4a7c15;
    asm volatile("" : "+r"(value));
  }
}

[[gnu::noinline]] static void Run(long rounds, long work) {
  for (; rounds != 0; --rounds) {
    Compute(work);
    const std::lock_guard hold(mutex);
    Compute(work);
  }
}

int main(int /*count*/, char** words) {
  constexpr int kParts = 20;
  const long rounds = std::stol(words[2]) / kParts;
  const long work = std::stol(words[3]);
  double best = 1e18;
  const double start = Now();
  for (int part = 0; part < kParts; ++part) {
    const double before = Now();
    std::vector<std::thread> threads(std::stoul(words[1]));
    for (std::thread& thread : threads) thread = std::thread(Run, rounds, work);
    for (std::thread& thread : threads) thread.join();
    best = std::min(best, Now() - before);
  }
  const auto count = static_cast<double>(rounds);
  printf("%f %f\n", best / count, (Now() - start) / kParts / count);
}
