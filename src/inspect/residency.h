// Shares a process's RSS out among the purposes of its memory.
#pragma once

#include <cstdint>
#include <map>

#include "inspect/layout.h"

namespace dowse::inspect {

struct Residency {
  struct OwnMapping {
    uint64_t bytes = 0;
    uint64_t shared = 0;  // Besides those.
  };

  std::map<Purpose, uint64_t> by_purpose;       // All of the heap is under kAllocator.
  uint64_t shared = 0;                          // Shared memory, which is under no purpose.
  std::map<uint64_t, OwnMapping> own_mappings;  // By tag.
  uint64_t mapped_files = 0;                    // The part of their bytes that is pages of files.
};

Residency ResidencyOf(const Target& target, const Layout& layout);

// The process's PSS, without dowse's own memory.
uint64_t ProportionalBytesOf(pid_t pid);

}  // namespace dowse::inspect
