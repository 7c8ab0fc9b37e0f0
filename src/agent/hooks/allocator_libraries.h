// Hooks on the symbols of a library that is an allocator, for the calls that no exported hook gets:
//
//  - Functions that only some allocators have. These cannot be exported, because programs test for
//    them to learn which allocator they have.
//  - Lookups that pass over the agent: RTLD_DEEPBIND, dlmopen, and dlsym with a library's handle.
//
// Each hook calls that very library, so a process with several allocators keeps them apart.
#pragma once

#include <link.h>

#include "agent/linking/loaded_object.h"

namespace dowse::agent {

// jemalloc, gperftools or mimalloc.
bool HasExtensions(const LoadedObject& object);

// An allocator whose symbols have yet to be changed.
bool IsUnhookedAllocator(const link_map& map);

// Asks for redirects of either the functions that can free a block, or the others. It does nothing
// unless the library is an allocator.
void HookAllocatorLibrary(const link_map& map, bool frees);

}  // namespace dowse::agent
