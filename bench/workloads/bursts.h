// Times a call in bursts that fit a ring, so that the figure is the caller's cost alone.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

inline constexpr int kBursts = 200;
inline constexpr int kCallsPerBurst = 3000;

// Prints the nanoseconds per call of the median burst.
template <typename Call>
void TimeInBursts(Call call) {
  std::vector<double> costs;
  for (int burst = 0; burst < kBursts; ++burst) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCallsPerBurst; ++i) call();
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    costs.push_back(took.count() / kCallsPerBurst);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  std::ranges::sort(costs);
  printf("%f\n", costs[kBursts / 2]);
}
