// Decides whether a function's start can be replaced by a jump.
#pragma once

#include "base/status.h"
#include "patching/module.h"

namespace dowse::patching {

// The error says why not, in words that follow the function's name.
Result<wire::PatchSite> SiteAt(Module& module, uint64_t function, const wire::EntryPoint& entry);

// Where it goes, if a jump is all that the function consists of.
std::optional<uint64_t> OnlyJumpOf(Module& module, uint64_t function);

}  // namespace dowse::patching
