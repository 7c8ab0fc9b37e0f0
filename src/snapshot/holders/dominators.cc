#include "snapshot/holders/dominators.h"

#include <algorithm>

namespace dowse::snapshot {
namespace {

// For each node, the lowest from which a way leads to it through higher ones alone.
Column<uint32_t> SemidominatorsOf(const SearchTree& tree) {
  const size_t count = tree.parents.size();
  Column<uint32_t> semi(count);
  Column<uint32_t> ancestors(count);
  Column<uint32_t> least(count);  // Of the semidominators from the node up to that ancestor.
  Column<uint32_t> path;
  const auto least_above = [&](uint32_t node, uint32_t current) {
    if (node <= current) return node;
    for (uint32_t at = node; ancestors[at] > current; at = ancestors[at]) path.push_back(at);
    while (!path.empty()) {
      const uint32_t at = path.Pop();
      least[at] = std::min(least[at], least[ancestors[at]]);
      ancestors[at] = ancestors[ancestors[at]];
    }
    return least[node];
  };
  const CrossEdge* edge = tree.cross_edges.end();
  for (uint32_t node = count; node-- > 1;) {
    uint32_t lowest = ancestors[node] = tree.parents[node];
    for (; edge != tree.cross_edges.begin() && edge[-1].to == node; --edge)
      lowest = std::min(lowest, least_above(edge[-1].from, node));
    semi[node] = least[node] = lowest;
  }
  return semi;
}

}  // namespace

// The dominator is the first of the parent's dominators that is no higher than the semidominator.
// Walking up to it would take quadratic time for a long list whose items are also in an index, so
// each node has a pointer that skips ahead, as in Myers's random-access lists.
Column<uint32_t> DominatorsOf(SearchTree& tree) {
  std::ranges::sort(tree.cross_edges, {}, &CrossEdge::to);
  Column<uint32_t> dominators = SemidominatorsOf(tree);
  Column<uint32_t> skips(dominators.size());
  Column<uint8_t> ranks(dominators.size());  // A skip passes 2^rank - 1 nodes.
  for (uint32_t node = 1; node < dominators.size(); ++node) {
    const uint32_t semi = dominators[node];
    uint32_t at = tree.parents[node];
    while (at > semi) at = skips[at] > semi ? skips[at] : dominators[at];
    dominators[node] = at;
    const bool joins = at != 0 && ranks[at] == ranks[skips[at]];
    skips[node] = joins ? skips[skips[at]] : at;
    ranks[node] = joins ? ranks[at] + 1 : 1;
  }
  return dominators;
}

}  // namespace dowse::snapshot
