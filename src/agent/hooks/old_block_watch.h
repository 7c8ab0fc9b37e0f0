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

// For an entry point that is not in `next`. They do nothing if `function` is another allocator's.
void WatchAllocation(const void* function, void* block);
void WatchFree(const void* function, void* block);

// For a hook that knows the usable size of a block that is about to be freed.
void RecordIfOld(void* block, size_t bytes);

}  // namespace dowse::agent
