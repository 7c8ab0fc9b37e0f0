// The hooks of --locks. They are redirected and not exported, so without it they cost nothing.
#pragma once

#include <array>

#include "agent/locks/contention.h"

namespace dowse::agent {

// The caller applies the redirects.
void HookLocks();

// For a call of syscall(). Rust's and Abseil's locks, among others, are built on that.
long WatchFutex(const std::array<long, 6>& arguments, arch::HookFrame frame);

}  // namespace dowse::agent
