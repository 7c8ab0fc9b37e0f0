#include "inspect/pointer_graph.h"

#include <algorithm>
#include <bit>

namespace dowse::inspect {

void PointerGraph::AddSource(uint32_t block) {
  Sources& sources = has_edges_[block / 64];
  if (sources.bits == 0) sources.earlier = first_edges_.size();
  sources.bits |= uint64_t{1} << block % 64;
  first_edges_.push_back(edges_.size());
}

std::span<const uint32_t> PointerGraph::EdgesOf(uint32_t block) const {
  if (!HasEdges(block)) return {};
  const Sources& sources = has_edges_[block / 64];
  const size_t index =
      sources.earlier + std::popcount(sources.bits & ((uint64_t{1} << block % 64) - 1));
  const uint64_t end = index + 1 < first_edges_.size() ? first_edges_[index + 1] : edges_.size();
  return {edges_.data() + first_edges_[index], edges_.data() + end};
}

// Goes on from each block that `claim` accepts.
template <typename Claim>
void PointerGraph::Spread(uint32_t first, std::vector<uint32_t>& waiting, Claim claim) const {
  for (waiting.push_back(first); !waiting.empty();) {
    const uint32_t block = waiting.back();
    waiting.pop_back();
    for (const uint32_t next : EdgesOf(block)) {
      if (claim(next)) waiting.push_back(next);
    }
  }
}

std::vector<PointerGraph::Lost> PointerGraph::FindLost() {
  const size_t count = is_reachable_.size();
  std::vector<uint32_t> waiting;
  std::vector<bool> is_followed(count);
  const auto reach = [&](uint32_t block) {
    if (is_reachable_[block]) return false;
    is_reachable_[block] = is_followed[block] = true;
    return true;
  };
  for (uint32_t block = 0; block < count; ++block) {
    if (HasEdges(block) && is_reachable_[block] && !is_followed[block])
      Spread(block, waiting, reach);
  }

  constexpr uint32_t kNoLeader = UINT32_MAX;
  std::vector<Lost> lost;
  std::vector<uint32_t> earlier_lost(has_edges_.size() + 1);  // Than each 64 blocks.
  for (uint32_t block = 0; block < count; ++block) {
    if (!is_reachable_[block]) lost.push_back({block, kNoLeader});
    earlier_lost[block / 64 + 1] = lost.size();
  }
  const auto lead = [&](uint32_t leader) {
    const auto claim = [&](uint32_t block) {
      if (is_reachable_[block]) return false;
      Lost& one = *std::ranges::lower_bound(lost.begin() + earlier_lost[block / 64],
                                            lost.begin() + earlier_lost[block / 64 + 1], block, {},
                                            &Lost::block);
      return one.leader == kNoLeader && (one.leader = leader) == leader;
    };
    const bool is_new = claim(leader);
    if (is_new) Spread(leader, waiting, claim);
    return is_new;
  };

  // A block that starts a spread was reached by no earlier one. So in the reverse order, none that
  // starts a spread can be reached by a later one either: those are the directly lost blocks.
  std::vector<uint32_t> candidates;
  for (const Lost& one : lost) {
    if (lead(one.block)) candidates.push_back(one.block);
  }
  for (Lost& one : lost) one.leader = kNoLeader;
  for (auto block = candidates.rbegin(); block != candidates.rend(); ++block) lead(*block);
  return lost;
}

}  // namespace dowse::inspect
