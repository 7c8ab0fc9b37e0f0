#pragma once

#include "snapshot/graph/graph.h"

namespace dowse::snapshot {

// Carries DWARF's types from variables and named classes along their pointers. That names blocks
// and fields, and tells pointers from other words. Afterwards each edge has its field.
void CarryTypes(const Image& image, Graph& graph);

}  // namespace dowse::snapshot
