// interruptions [FREQUENCY]
//
// Spins on the clock, 20 frames deep, and prints the share of its time that went in interruptions.
// This resolves far less than the 1% that timing whole runs can. With a frequency, a timer of the
// agent's kind calls an empty handler.
#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <string>

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

[[gnu::noipa]] static double Spin(int depth) {
  if (depth > 0) {
    const double share = Spin(depth - 1);
    asm volatile("" ::: "memory");
    return share;
  }
  // Other tenants disturb some of these windows, and the median ignores them.
  std::array<double, 21> shares{};
  for (double& share : shares) {
    const auto start = Clock::now();
    auto last = start;
    Clock::duration lost{};
    while (last - start < 20ms) {
      const auto now = Clock::now();
      if (now - last > 500ns) lost += now - last;
      last = now;
    }
    share = static_cast<double>(lost.count()) / static_cast<double>((last - start).count());
  }
  std::ranges::sort(shares);
  return shares[shares.size() / 2];
}

static bool StartTimer(long frequency) {
  const timespec period{0, 1'000'000'000 / frequency};
  const itimerspec times{period, period};
  timer_t timer{};
  return signal(SIGALRM, [](int) {}) != SIG_ERR &&
         timer_create(CLOCK_THREAD_CPUTIME_ID, nullptr, &timer) == 0 &&
         timer_settime(timer, 0, &times, nullptr) == 0;
}

int main(int count, char** words) {
  if (count > 1 && !StartTimer(std::stol(words[1]))) return 1;
  printf("%f\n", Spin(20));
}
