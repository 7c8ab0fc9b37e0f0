// Shows on a terminal what a slow command is doing. A quick one shows nothing.
#pragma once

#include <cstdint>
#include <thread>

namespace dowse {

// `step` is a literal. Without `all`, no share is shown. This is cheap, and any thread may call it.
void ReportProgress(const char* step, uint64_t done = 0, uint64_t all = 0);

// Call before writing to the terminal. The line stays away until the next step is reported.
void HideProgress();

// While one exists, standard error has the line, from its second second on.
class ProgressMeter {
 public:
  ProgressMeter();
  ProgressMeter(const ProgressMeter&) = delete;
  ProgressMeter& operator=(const ProgressMeter&) = delete;
  ~ProgressMeter();

 private:
  std::jthread thread_;
};

}  // namespace dowse
