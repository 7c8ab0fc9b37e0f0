#pragma once

#include <cstdint>
#include <optional>

#include "wire/session.h"

namespace dowse::collector {

struct Options {
  std::optional<uint64_t> interval;  // Automatic if absent; zero records every allocation.
  uint32_t ring_bytes = 1 << 20;
  wire::WhenFull when_full = wire::WhenFull::kWait;
  uint64_t seed = 0;  // Zero picks one at random.
};

}  // namespace dowse::collector
