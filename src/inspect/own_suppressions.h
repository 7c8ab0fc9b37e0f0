// Reads the suppressions that a program carries for LeakSanitizer, and runs none of its code.
#pragma once

#include <span>
#include <string>

#include "inspect/target.h"
#include "unwind/unwinder.h"

namespace dowse::inspect {

// What __lsan_default_suppressions returns: the executable's, exported or not, or else one that a
// library exports. Empty if there is none, or if it computes its result.
std::string ReadOwnSuppressions(const Target& target, std::span<const unwind::Mapping> modules);

}  // namespace dowse::inspect
