// Puts the jumps of a plan in place and takes them out again, as src/wire/patches.h describes. Only
// one thread at a time may do so.
#pragma once

#include <link.h>

#include <cstdint>

#include "agent/linking/redirects.h"
#include "wire/patches.h"
#include "wire/shared_memory.h"

namespace dowse::agent {

enum class Writer : uint8_t {
  kAgent,  // No thread can be inside the module's code.
  kTracer,
};

// All of its functions are hooked, or none. The collector is told which.
void Patch(const wire::PatchPlan& plan, const link_map* module, Writer writer);

// Null if nothing waits for a tracer.
const wire::PendingPatches* PatchesForTracer();

// This stops no thread. A jump that cannot be taken out only passes calls on.
void RemovePatches(Reach reach);

// Call this while no library can be unloaded.
void ForgetUnloadedPatches();

bool IsPatched(const link_map& module);

// For a forked child.
void DescribePatches(wire::SharedMemory& shared);

}  // namespace dowse::agent
