// Gets the plans for the modules that may have an allocator or a pool inside.
#pragma once

#include <link.h>

#include "wire/patches.h"

namespace dowse::agent {

// For a program that is starting. It waits for the collector if some module needs a look.
void PatchAtStart();

// Likewise, for a library that has been mapped but has not run. It may be called more than once.
void PatchNewLibrary(const link_map& map);
bool MayNeedPatches(const link_map& map);

// For a running program, with the loader's lock. The collector hears of the modules that the plans
// leave out, so that it can say what is not seen. `plans` may be null.
void PatchRunning(const wire::PatchPlans* plans);

}  // namespace dowse::agent
