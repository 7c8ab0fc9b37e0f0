// One hook for any function in entry_points.h. malloc.cc has faster ones for the usual calls.
#pragma once

#include <array>
#include <cstdint>

#include "agent/hooks/entry_points.h"

namespace dowse::agent {

using CallArguments = std::array<uintptr_t, 6>;

// Calls `original`, and records what that does to the heap. `caller` is the hook's return address.
uintptr_t Intercept(const EntryPoint& entry, void* original, const CallArguments& arguments,
                    const void* caller);

}  // namespace dowse::agent
