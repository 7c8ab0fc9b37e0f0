#include "inspect/block_index.h"

#include <algorithm>
#include <bit>

namespace dowse::inspect {

BlockIndex::BlockIndex(std::span<const Range> blocks) : blocks_(blocks) {
  constexpr uint64_t kWidestGap = 16 << 20;
  slots_.reserve(blocks.size());
  for (size_t first = 0, last = 0; first < blocks.size(); first = last) {
    uint64_t end = ReachOf(blocks[first]);
    for (++last; last < blocks.size() && blocks[last].start <= end + kWidestGap; ++last)
      end = std::max(end, ReachOf(blocks[last]));
    AddCluster(first, last, end);
  }
}

void BlockIndex::AddCluster(size_t first, size_t last, uint64_t end) {
  const uint64_t start = blocks_[first].start;
  const auto shift = static_cast<unsigned>(std::bit_width((end - start) / (last - first)));
  clusters_.push_back({{start, end}, slots_.size(), shift});
  for (uint64_t zone = start >> kZoneBits; zone <= end >> kZoneBits; ++zone)
    has_blocks_[static_cast<uint16_t>(zone)] = true;
  size_t block = first;
  for (uint64_t slot = 0; slot <= ((end - start) >> shift) + 1; ++slot) {
    while (block < last && (blocks_[block].start - start) >> shift < slot) ++block;
    slots_.push_back(block);
  }
}

const uint32_t* BlockIndex::SlotOf(uint64_t address) {
  if (!recent_.Contains(address)) {
    const auto cluster = std::ranges::upper_bound(clusters_, address, {}, &Range::end);
    if (cluster == clusters_.end() || !cluster->Contains(address)) return nullptr;
    recent_ = *cluster;
  }
  return &slots_[recent_.first_slot + ((address - recent_.start) >> recent_.shift)];
}

void BlockIndex::FindAll(std::span<uint64_t> addresses) {
  std::array<const uint32_t*, 64> slots{};
  for (size_t count = 0; !addresses.empty(); addresses = addresses.subspan(count)) {
    count = std::min(addresses.size(), slots.size());
    for (size_t i = 0; i < count; ++i) __builtin_prefetch(slots[i] = SlotOf(addresses[i]));
    for (size_t i = 0; i < count; ++i) {
      if (slots[i] == nullptr) continue;
      __builtin_prefetch(blocks_.data() + std::max(slots[i][0], 1U) - 1);
      __builtin_prefetch(blocks_.data() + slots[i][1]);
    }
    for (size_t i = 0; i < count; ++i) {
      const uint64_t address = std::exchange(addresses[i], kNoBlock);
      if (slots[i] == nullptr) continue;
      const auto after = std::ranges::upper_bound(
          blocks_.begin() + slots[i][0], blocks_.begin() + slots[i][1], address, {}, &Range::start);
      if (address < ReachOf(after[-1])) addresses[i] = after - blocks_.begin() - 1;
    }
  }
}

}  // namespace dowse::inspect
