#include "base/progress.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/files.h"

namespace dowse {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::atomic<const char*> present_step = "working";
std::atomic<int> percent_done = -1;
std::mutex line_mutex;
bool is_line_shown = false;

void ShowUntilStopped(const std::stop_token& stop) {
  const Clock::time_point start = Clock::now();
  std::condition_variable_any never;
  std::unique_lock lock(line_mutex);
  while (!never.wait_for(lock, stop, 100ms, [&] { return stop.stop_requested(); })) {
    const Clock::time_point now = Clock::now();
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    const char* step = present_step;
    if (now < start + 1s || step == nullptr || (foreground > 0 && foreground != getpgrp()))
      continue;
    const int percent = percent_done;
    WriteAll(STDERR_FILENO,
             fmt::format("\rdowse: {}{} ({} s)\x1b[K", step,
                         percent < 0 ? "" : fmt::format(", {}%", percent), (now - start) / 1s));
    is_line_shown = true;
  }
}

}  // namespace

void ReportProgress(const char* step, uint64_t done, uint64_t all) {
  present_step = step;
  percent_done = all != 0 ? static_cast<int>(100 * std::min(done, all) / all) : -1;
}

void HideProgress() {
  const std::lock_guard lock(line_mutex);
  present_step = nullptr;
  if (std::exchange(is_line_shown, false)) WriteAll(STDERR_FILENO, "\r\x1b[K");
}

ProgressMeter::ProgressMeter() {
  if (isatty(STDERR_FILENO) != 0) thread_ = std::jthread(ShowUntilStopped);
}

ProgressMeter::~ProgressMeter() {
  thread_ = {};
  HideProgress();
}

}  // namespace dowse
