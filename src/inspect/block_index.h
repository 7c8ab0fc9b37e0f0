// Finds the block that an address points into. Every word of a scanned process comes here.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "inspect/subject.h"

namespace dowse::inspect {

inline constexpr uint32_t kNoBlock = UINT32_MAX;

class BlockIndex {
 public:
  // The blocks are sorted, and must outlive this.
  explicit BlockIndex(std::span<const Range> blocks);

  bool MayHold(uint64_t address) const { return all_.Contains(address); }

  uint32_t Find(uint64_t address) {
    if (!recent_.Contains(address) && !FindCluster(address)) return kNoBlock;
    const uint32_t* slot =
        &slots_[recent_.first_slot + ((address - recent_.start) >> recent_.shift)];
    const auto after = std::ranges::upper_bound(
        blocks_.begin() + slot[0], blocks_.begin() + slot[1], address, {}, &Range::start);
    const auto block = static_cast<uint32_t>(after - blocks_.begin() - 1);
    return address < ReachOf(blocks_[block]) ? block : kNoBlock;
  }

 private:
  // Blocks that lie close together, cut into about as many equal slots as there are blocks.
  struct Cluster : Range {
    size_t first_slot = 0;
    unsigned shift = 0;
  };

  // An empty block is pointed to at its start, and an empty new[] just past its count.
  static uint64_t ReachOf(const Range& block) {
    return block.end + (block.size() == 0 || block.size() == 8 ? 1 : 0);
  }

  void AddCluster(size_t first, size_t last, uint64_t end);
  bool FindCluster(uint64_t address);

  std::span<const Range> blocks_;
  Range all_;
  std::vector<Cluster> clusters_;
  Cluster recent_;
  std::vector<uint32_t> slots_;  // The first block that starts in each, or later.
};

}  // namespace dowse::inspect
