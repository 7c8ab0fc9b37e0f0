// Shares a process's RSS out among the purposes of its memory.
#pragma once

#include <cstdint>
#include <map>

#include "inspect/layout.h"

namespace dowse::inspect {

struct Residency {
  std::map<Purpose, uint64_t> by_purpose;     // All of the heap is under kAllocator.
  std::map<uint64_t, uint64_t> own_mappings;  // By tag.
};

Residency ResidencyOf(const Target& target, const Layout& layout);

}  // namespace dowse::inspect
