#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "wire/session.h"

namespace dowse::collector {

struct Options {
  std::optional<uint64_t> interval;  // Automatic if absent; zero records every allocation.
  uint32_t ring_bytes = 1 << 20;
  wire::WhenFull when_full = wire::WhenFull::kWait;
  uint64_t seed = 0;  // Zero picks one at random.
  bool ignores_heap = false;
  uint32_t cpu_period_ns = 0;  // Zero takes no such samples. Wall time needs both kinds.
  uint32_t wall_period_ns = 0;
  bool leaf_only = false;
  std::vector<std::string> threads;  // Names or tids whose time is sampled; none means all.
};

}  // namespace dowse::collector
