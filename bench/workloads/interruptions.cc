// Spins on the clock, 20 frames deep, and prints the share of its time that went in interruptions.
// This resolves far less than the 1% that timing whole runs can.
#include <chrono>
#include <cstdio>

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

[[gnu::noipa]] static double Spin(int depth) {
  if (depth > 0) {
    const double share = Spin(depth - 1);
    asm volatile("" ::: "memory");
    return share;
  }
  const auto start = Clock::now();
  auto last = start;
  Clock::duration lost{};
  while (last - start < 500ms) {
    const auto now = Clock::now();
    if (now - last > 500ns) lost += now - last;
    last = now;
  }
  return static_cast<double>(lost.count()) / static_cast<double>((last - start).count());
}

int main() { printf("%f\n", Spin(20)); }
