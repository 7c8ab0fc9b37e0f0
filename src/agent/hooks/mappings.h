// Records what the program maps and unmaps by itself.
#pragma once

#include <array>
#include <cstdint>

#include "arch/registers.h"

namespace dowse::agent {

// Call these two around mmap, munmap or mremap, however it is made. `hook_frame` is as for
// RecordAllocation.
uint64_t BeforeMappingCall();
void AfterMappingCall(long number, const std::array<long, 6>& arguments, long result,
                      uint64_t since, arch::HookFrame hook_frame);

}  // namespace dowse::agent
