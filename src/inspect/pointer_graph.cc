#include "inspect/pointer_graph.h"

#include <utility>

namespace dowse::inspect {

std::span<const uint32_t> PointerGraph::EdgesOf(uint32_t block) const {
  const auto first_of = [this](size_t index) {
    return edges_.data() + (index < first_edges_.size() ? first_edges_[index] : edges_.size());
  };
  return {first_of(block), first_of(size_t{block} + 1)};
}

HugeVector<uint32_t> PointerGraph::Leaders() const {
  constexpr uint32_t kUnvisited = kReachable - 1;
  const size_t count = is_root_.size();
  HugeVector<uint32_t> leaders(count, kUnvisited);
  std::vector<uint32_t> waiting;
  const auto spread = [&](uint32_t first, uint32_t leader) {
    if (leaders[first] != kUnvisited) return false;
    leaders[first] = leader;
    for (waiting = {first}; !waiting.empty();) {
      const uint32_t block = waiting.back();
      waiting.pop_back();
      for (const uint32_t next : EdgesOf(block)) {
        if (leaders[next] != kUnvisited) continue;
        leaders[next] = leader;
        waiting.push_back(next);
      }
    }
    return true;
  };
  for (uint32_t block = 0; block < count; ++block) {
    if (is_root_[block]) spread(block, kReachable);
  }

  // A block that starts a spread was reached by no earlier one. So in the reverse order, none that
  // starts a spread can be reached by a later one either: those are the directly lost blocks.
  std::vector<uint32_t> candidates;
  for (uint32_t block = 0; block < count; ++block) {
    if (spread(block, block)) candidates.push_back(block);
  }
  for (uint32_t& leader : leaders) leader = leader == kReachable ? kReachable : kUnvisited;
  for (auto block = candidates.rbegin(); block != candidates.rend(); ++block)
    spread(*block, *block);
  return leaders;
}

}  // namespace dowse::inspect
