// Finds the block that an address points into. Every word of a scanned process comes here.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/huge_vector.h"
#include "inspect/target.h"

namespace dowse::inspect {

inline constexpr uint32_t kNoBlock = UINT32_MAX;

class BlockIndex {
 public:
  // The blocks are sorted, and must outlive this.
  explicit BlockIndex(std::span<const Range> blocks);

  // Turns nearly all words that are no pointers away, in a way that the CPU can predict.
  bool MayHold(uint64_t address) const {
    return has_blocks_[static_cast<uint16_t>(address >> kZoneBits)];
  }

  // Replaces each address with its block, or kNoBlock. In a large heap each takes two cache
  // misses, and a batch lets those overlap.
  void FindAll(std::span<uint64_t> addresses);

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

  static constexpr unsigned kZoneBits = 26;

  void AddCluster(size_t first, size_t last, uint64_t end);
  const uint32_t* SlotOf(uint64_t address);

  std::span<const Range> blocks_;
  std::array<bool, 1 << 16> has_blocks_{};
  std::vector<Cluster> clusters_;
  Cluster recent_;
  HugeVector<uint32_t> slots_;  // The first block that starts in each, or later.
};

}  // namespace dowse::inspect
