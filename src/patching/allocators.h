// Recognises the allocators that are built into a module, by their symbols.
#pragma once

#include <vector>

#include "patching/plan.h"

namespace dowse::patching {

std::vector<Plan> PlanBuiltInAllocators(Module& module);

// For a library that exports malloc.
Plan PlanForEscapes(Module& module);

}  // namespace dowse::patching
