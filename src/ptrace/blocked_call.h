// What a stop does to the system call that a thread is blocked in.
#pragma once

#include "process/threads.h"

namespace dowse::ptrace {

// Stopping a thread in such a call would make it return with part of its work done.
bool WouldBeCutShort(const process::SyscallState& wait);

// The kernel starts these again unless a handler runs.
bool RestartsByItself(const process::SyscallState& wait);

}  // namespace dowse::ptrace
