// One hook for any function in wire/entry_points.h. malloc.cc has faster ones for the usual calls.
#pragma once

#include <array>
#include <cstdint>

#include "arch/trampoline.h"
#include "wire/entry_points.h"

namespace dowse::agent {

using CallArguments = std::array<uintptr_t, 6>;

// Calls `original`, and records what that does to the heap. `caller` is the hook's return address.
// If there are `registers`, the call is made with those.
uintptr_t Intercept(const wire::EntryPoint& entry, void* original, const CallArguments& arguments,
                    const void* caller, arch::SavedRegisters* registers = nullptr);

}  // namespace dowse::agent
