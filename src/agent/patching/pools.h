// The hook on the functions that the user has named as a pool's. Nothing is known of their other
// arguments, so all are passed on as they came.
#pragma once

#include "agent/patching/trampolines.h"
#include "arch/registers.h"

namespace dowse::agent {

// Makes the call, and records what it does to the pool.
void InterceptPool(const PatchedSite& site, arch::SavedRegisters& registers,
                   arch::HookFrame hook_frame);

}  // namespace dowse::agent
