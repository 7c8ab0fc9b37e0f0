// Which blocks point to which, and what follows from that. It needs nothing from the process.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "base/huge_vector.h"

namespace dowse::inspect {

class PointerGraph {
 public:
  struct Lost {
    uint32_t block;
    // The directly lost block that leads to it. One block of a lost cycle counts as directly lost,
    // and such a block is its own leader.
    uint32_t leader;
  };

  explicit PointerGraph(size_t blocks) : is_reachable_(blocks), has_edges_((blocks + 63) / 64) {}

  void AddRoot(uint32_t block) { is_reachable_[block] = true; }

  // `from` never falls from one call to the next.
  void AddEdge(uint32_t from, uint32_t to) {
    if (is_reachable_[to]) return;
    if (is_reachable_[from]) return AddRoot(to);
    if (!HasEdges(from)) {
      AddSource(from);
    } else if (edges_.back() == to) {
      return;
    }
    edges_.push_back(to);
  }

  // In the order of the blocks.
  std::vector<Lost> FindLost();

 private:
  // Of 64 blocks. It takes little room, which matters more than the counting of bits.
  struct Sources {
    uint64_t bits = 0;
    uint64_t earlier = 0;
  };

  bool HasEdges(uint32_t block) const {
    return (has_edges_[block / 64].bits >> block % 64 & 1U) != 0;
  }
  void AddSource(uint32_t block);
  std::span<const uint32_t> EdgesOf(uint32_t block) const;
  template <typename Claim>
  void Spread(uint32_t first, std::vector<uint32_t>& waiting, Claim claim) const;

  std::vector<bool> is_reachable_;  // As far as is known. Edges to and from those are not kept.
  std::vector<Sources> has_edges_;
  std::deque<uint64_t> first_edges_;  // For each block that has any.
  HugeVector<uint32_t> edges_;
};

}  // namespace dowse::inspect
