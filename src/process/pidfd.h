// What the kernel tells about a process that need not be our child.
#pragma once

#include <sys/types.h>

#include <optional>

#include "base/files.h"

namespace dowse::process {

UniqueFd OpenPidfd(pid_t pid);

// As numbered in our namespace. Nothing once the process has been reaped.
std::optional<pid_t> PidOf(int pidfd);

bool HasExited(int pidfd);

// False only if the kernel can tell the two apart.
bool MayBeSameProcess(int left, int right);

// The wait status of a process that has ended.
std::optional<int> WaitStatusOf(int pidfd, pid_t pid);

}  // namespace dowse::process
