#include "collector/common/clock.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "arch/cpu.h"
#include "base/files.h"

namespace dowse::collector {
namespace {

constexpr uint64_t kCalibrationNanoseconds = 100'000;

uint64_t MonotonicNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

uint64_t ThreadCpuNanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

wire::ClockKind Clock::BestKind() {
  const std::string sources =
      ReadFile("/sys/devices/system/clocksource/clocksource0/available_clocksource");
  return (" " + sources).find(fmt::format(" {} ", arch::kCycleCounterClockSource)) !=
                 std::string::npos
             ? wire::ClockKind::kCycleCounter
             : wire::ClockKind::kMonotonic;
}

Clock::Clock(wire::ClockKind kind) : kind_(kind), start_(ReadBoth()) {
  while (MonotonicNanoseconds() - start_.nanoseconds < kCalibrationNanoseconds) arch::SpinPause();
  Refine();
}

uint64_t Clock::Ticks() const {
  arch::AwaitEarlierInstructions();
  const uint64_t ticks =
      kind_ == wire::ClockKind::kCycleCounter ? arch::ReadCycleCounter() : MonotonicNanoseconds();
  arch::AwaitEarlierInstructions();
  return ticks;
}

// The tightest of a few tries, since the thread may be preempted between the two clocks.
Clock::Reading Clock::ReadBoth() const {
  Reading best{};
  uint64_t least_gap = UINT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const uint64_t before = Ticks();
    const uint64_t nanoseconds = MonotonicNanoseconds();
    if (const uint64_t gap = Ticks() - before; gap < least_gap) {
      least_gap = gap;
      best = {before + gap / 2, nanoseconds};
    }
  }
  return best;
}

void Clock::Refine() {
  if (kind_ != wire::ClockKind::kCycleCounter) return;
  const Reading now = ReadBoth();
  nanoseconds_per_tick_ = static_cast<double>(now.nanoseconds - start_.nanoseconds) /
                          static_cast<double>(now.ticks - start_.ticks);
}

uint32_t Clock::ticks_per_microsecond() const {
  return std::max<uint32_t>(std::lround(1000 / nanoseconds_per_tick_), 1);
}

}  // namespace dowse::collector
