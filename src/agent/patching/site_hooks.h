// The hooks that trampolines lead to.
#pragma once

#include <cstdint>

#include "agent/patching/trampolines.h"

namespace dowse::agent {

uintptr_t HookFor(const PatchedSite& site);

}  // namespace dowse::agent

// Calls a function with these registers and with a copy of some words on the stack. The registers
// are then as it left them.
extern "C" [[gnu::visibility("hidden")]] uintptr_t DowseCallWithRegisters(
    dowse::arch::SavedRegisters& registers, void* function, uintptr_t stack_arguments,
    size_t word_count);
