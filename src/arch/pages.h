// The size of a page, for code outside the agent. It is a constant where the CPU has only one.
#pragma once

#include <unistd.h>

#include <cstdint>

#include "arch/cpu.h"

namespace dowse {

inline const uint64_t kPageBytes =
    arch::kSmallestPageBytes == arch::kLargestPageBytes ? arch::kLargestPageBytes : getpagesize();

}  // namespace dowse
