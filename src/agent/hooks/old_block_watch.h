// Shows OldBlocks every block that the allocator behind malloc hands out or takes back.
//
// It stands between the hooks and that allocator, and only after an attach, so no other recording
// pays for it.
#pragma once

#include <cstddef>

namespace dowse::agent {

// Call it before the hooks are in place. It does nothing if the allocator cannot tell a block's
// size.
void StartOldBlockWatch();
void StopOldBlockWatch();

// For the entry points that are not in `next`. Another allocator's block must not be given here.
void WatchAllocation(const void* block, size_t bytes);
void WatchFree(void* block);

}  // namespace dowse::agent
