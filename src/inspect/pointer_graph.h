// Which blocks point to which, and what follows from that. It needs nothing from the process.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/huge_vector.h"

namespace dowse::inspect {

inline constexpr uint32_t kReachable = UINT32_MAX;

class PointerGraph {
 public:
  explicit PointerGraph(size_t blocks) : is_root_(blocks) { first_edges_.reserve(blocks + 1); }

  void AddRoot(uint32_t block) { is_root_[block] = true; }

  // `from` never falls from one call to the next.
  void AddEdge(uint32_t from, uint32_t to) {
    if (from == to || (first_edges_.size() == from + 1 && edges_.back() == to)) return;
    while (first_edges_.size() <= from) first_edges_.push_back(edges_.size());
    edges_.push_back(to);
  }

  // For each block: kReachable, or the directly lost block that leads to it. One block of a lost
  // cycle counts as directly lost, and such a block is its own leader.
  HugeVector<uint32_t> Leaders() const;

 private:
  std::span<const uint32_t> EdgesOf(uint32_t block) const;

  std::vector<bool> is_root_;
  HugeVector<uint64_t> first_edges_;
  HugeVector<uint32_t> edges_;
};

}  // namespace dowse::inspect
