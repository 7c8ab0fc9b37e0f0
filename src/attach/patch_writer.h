// Stops all threads of a process for a moment, and writes the jumps that its agent has listed.
#pragma once

#include <cstdint>

#include "attach/target.h"

namespace dowse::attach {

// `pending` is the address of the agent's wire::PendingPatches, and `secret` the recording's. After
// a failure the program is as it was, and the agent's facts say that the patches still wait.
Status WritePatches(const Target& target, uint64_t pending, uint64_t secret);

}  // namespace dowse::attach
