// Writes the records of sampled blocks, and keeps the sampled set in step with them.
#pragma once

#include <cstddef>

#include "wire/records.h"
#include "wire/session.h"

namespace dowse::agent {

// `hook_frame` is the hook's own, and must last until this returns.
void RecordAllocation(const void* block, size_t bytes, wire::Interval interval,
                      arch::HookFrame hook_frame);

// What a fresh block's last owner left in it would hide leaks from the scan.
void ClearStalePointers(void* block, size_t bytes);

// Call before the real free. Returns whether the block may have been sampled.
bool RecordFree(const void* block, wire::RecordKind kind = wire::RecordKind::kFree);
void RecordFailedRealloc(const void* block);

}  // namespace dowse::agent
