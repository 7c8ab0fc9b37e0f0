// Holds this process's own use of memory and CPU to its limits.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "collector/options.h"

namespace dowse::collector {

class GuardrailWatch {
 public:
  explicit GuardrailWatch(const Guardrails& limits);

  // The limit that has been passed, in words, or else nothing. It looks once a second at most.
  std::string Check();

 private:
  using Time = std::chrono::steady_clock::time_point;

  Guardrails limits_;
  uint64_t first_cpu_ns_;
  uint64_t window_cpu_ns_ = first_cpu_ns_;
  Time window_start_ = std::chrono::steady_clock::now();
  Time next_look_ = window_start_;
};

}  // namespace dowse::collector
