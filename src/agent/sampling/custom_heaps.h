// The records of heaps other than malloc's: those of the event API, and pools.
#pragma once

#include <cstddef>
#include <cstdint>

#include "agent/system.h"
#include "wire/records.h"

namespace dowse::agent {

// Adds a block to the sampled set, and returns its record.
wire::CustomAllocationRecord RememberCustomBlock(uint32_t heap, uint64_t id, size_t bytes,
                                                 wire::Interval interval);
void RecordCustomAllocation(const wire::CustomAllocationRecord& block, FrameRegisters caller);

// Returns whether the block may have been sampled.
bool ForgetCustomBlock(uint32_t heap, uint64_t id);
void RecordCustomFree(uint32_t heap, uint64_t id);

}  // namespace dowse::agent
