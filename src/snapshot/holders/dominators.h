// A node's dominator is the nearest one that every way from the top to it passes through.
//
// This is the Semi-NCA algorithm (Georgiadis, 2005), without recursion. Nodes go by their numbers
// in the preorder of a depth-first search, and zero is the top.
#pragma once

#include <cstdint>

#include "snapshot/image/column.h"

namespace dowse::snapshot {

// An edge that the search did not follow.
struct CrossEdge {
  uint32_t to;
  uint32_t from;
  uint16_t field = 0;  // The caller's.
};

struct SearchTree {
  Column<uint32_t> parents;
  Column<CrossEdge> cross_edges;
};

// It sorts the cross edges by their targets.
Column<uint32_t> DominatorsOf(SearchTree& tree);

}  // namespace dowse::snapshot
