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

  // Replaces each address with its block, or kNoBlock. In a large heap each takes a cache miss or
  // two, and a batch lets those overlap.
  void FindAll(std::span<uint64_t> addresses);

 private:
  // The blocks that start in one stretch of addresses. Most pointers are to such a start, and if
  // the slot is narrow enough for `starts`, then it alone answers for them.
  struct [[gnu::packed, gnu::aligned(4)]] Slot {
    uint64_t starts =
        0;  // A bit for each grain. Zero if some start is not on one, or it is too wide.
    uint32_t first = 0;  // The first block that starts here, or later.
  };
  static constexpr unsigned kGrainBits = 4;
  static constexpr unsigned kNarrowShift = kGrainBits + 6;

  // Blocks that lie close together, cut into equal slots, at most about as many as there are
  // blocks.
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
  const Slot* SlotOf(uint64_t address);
  uint32_t BlockAround(uint64_t address, const Slot* slot) const;

  std::span<const Range> blocks_;
  std::array<bool, 1 << 16> has_blocks_{};
  std::vector<Cluster> clusters_;
  Cluster recent_;
  HugeVector<Slot> slots_;
};

}  // namespace dowse::inspect
