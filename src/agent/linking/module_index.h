// Tells without a lock which library an address is in, where libc cannot: in musl, and in glibc
// before 2.35. For glibc it is kept up by the watch on the loader; see loader.h.
#pragma once

#include <link.h>

#include <cstdint>

namespace dowse::agent {

const link_map* IndexedModuleAt(uintptr_t address);

// In glibc, no other thread may be loading or unloading a library during these three.
void IndexNewModules();
void ForgetModule(const void* map);
void ForgetUnloadableModules();

}  // namespace dowse::agent
