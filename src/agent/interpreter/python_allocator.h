// Samples the objects that Python keeps in pools, by standing in its tables of allocators.
//
// The hooks go beneath tracemalloc and the debugging hooks, which come and go. They leave a table's
// context alone, so a thread may use one that is half changed, and no GIL is needed.
#pragma once

#include <cstddef>

namespace dowse::agent {

// Calling either twice does no harm.
void HookPythonAllocator();
void UnhookPythonAllocator();

// For anonymous memory that the interpreter has mapped.
bool IsForSampledPools(size_t bytes);

}  // namespace dowse::agent
