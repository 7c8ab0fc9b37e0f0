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

// For a change to `next`.
void WithoutOldBlockWatch(void (*change)());

// For a built-in allocator that has been patched.
void AddToOldBlockWatch(bool can_tell_sizes, bool owns_malloc);

// For an entry point that is not in `next`. The last two do nothing without a `usable_size`.
using UsableSize = size_t (*)(void*);
UsableSize UsableSizeFor(const void* function);
void WatchAllocation(UsableSize usable_size, void* block);
void WatchFree(UsableSize usable_size, void* block);

// For a hook that knows the usable size of a block that is about to be freed.
void RecordIfOld(void* block, size_t bytes);

}  // namespace dowse::agent
