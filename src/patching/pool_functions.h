// Finds the functions of a pool in a module.
#pragma once

#include <optional>

#include "patching/plan.h"
#include "patching/pool.h"

namespace dowse::patching {

// Nothing if the module has none of them. `taken` are the addresses that other plans patch.
std::optional<Plan> PlanPool(Module& module, const Pool& pool, const Functions& taken);

}  // namespace dowse::patching
