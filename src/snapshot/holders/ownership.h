#pragma once

#include "snapshot/graph/graph.h"

namespace dowse::snapshot {

// Decides which edges count. Afterwards each is owning or of no strength, and every block can be
// reached: two more roots take those that only stale words reach, and those that nothing does.
// `is_whole` says that no part of the memory is missing, without which nothing is known to be lost.
void ChooseEdges(const Image& image, bool is_whole, Graph& graph);

}  // namespace dowse::snapshot
