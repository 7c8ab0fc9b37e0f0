// Looks for pointers to the allocator that the agent could not change: those on the heap, on stacks
// and in thread-local storage. The process runs on meanwhile.
#pragma once

#include <sys/types.h>

#include "attach/process_patches.h"

namespace dowse::attach {

void LookForCopiedPointers(pid_t pid, ProcessPatches& patches);

}  // namespace dowse::attach
