#include "inspect/block_index.h"

#include <algorithm>
#include <bit>

namespace dowse::inspect {

BlockIndex::BlockIndex(std::span<const Range> blocks) : blocks_(blocks) {
  constexpr uint64_t kWidestGap = 16 << 20;
  for (size_t first = 0, last = 0; first < blocks.size(); first = last) {
    uint64_t end = ReachOf(blocks[first]);
    for (++last; last < blocks.size() && blocks[last].start <= end + kWidestGap; ++last)
      end = std::max(end, ReachOf(blocks[last]));
    AddCluster(first, last, end);
  }
}

void BlockIndex::AddCluster(size_t first, size_t last, uint64_t end) {
  const uint64_t start = blocks_[first].start >> kNarrowShift << kNarrowShift;
  const auto shift =
      std::max<unsigned>(std::bit_width((end - start) / (last - first)), kNarrowShift);
  clusters_.push_back({{start, end}, slots_.size(), shift});
  for (uint64_t zone = start >> kZoneBits; zone <= end >> kZoneBits; ++zone)
    has_blocks_[static_cast<uint16_t>(zone)] = true;
  const uint64_t count = ((end - start) >> shift) + 2;
  if (slots_.capacity() < slots_.size() + count) slots_.reserve(2 * (slots_.size() + count));
  size_t block = first;
  for (uint64_t number = 0; number < count; ++number) {
    Slot slot{.first = static_cast<uint32_t>(block)};
    bool is_exact = shift == kNarrowShift;
    for (; block < last && (blocks_[block].start - start) >> shift == number; ++block) {
      is_exact &= blocks_[block].start % (1U << kGrainBits) == 0;
      slot.starts |= uint64_t{1} << (blocks_[block].start >> kGrainBits) % 64;
    }
    if (!is_exact) slot.starts = 0;
    slots_.push_back(slot);
  }
}

const BlockIndex::Slot* BlockIndex::SlotOf(uint64_t address) {
  if (!recent_.Contains(address)) {
    const auto cluster = std::ranges::upper_bound(clusters_, address, {}, &Range::end);
    if (cluster == clusters_.end() || !cluster->Contains(address)) return nullptr;
    recent_ = *cluster;
  }
  return &slots_[recent_.first_slot + ((address - recent_.start) >> recent_.shift)];
}

void BlockIndex::FindAll(std::span<uint64_t> addresses) {
  std::array<const Slot*, 64> slots{};
  for (size_t count = 0; !addresses.empty(); addresses = addresses.subspan(count)) {
    count = std::min(addresses.size(), slots.size());
    for (size_t i = 0; i < count; ++i) __builtin_prefetch(slots[i] = SlotOf(addresses[i]));
    for (size_t i = 0; i < count; ++i) {
      const Slot* slot = slots[i];
      const uint64_t grain = uint64_t{1} << (addresses[i] >> kGrainBits) % 64;
      if (slot == nullptr) {
        addresses[i] = kNoBlock;
      } else if ((slot->starts & grain) != 0 && addresses[i] % (1U << kGrainBits) == 0) {
        addresses[i] = slot->first + std::popcount(slot->starts & (grain - 1));
        slots[i] = nullptr;
      } else {
        const uint32_t after = slot->starts != 0
                                   ? slot->first + std::popcount(slot->starts & (2 * grain - 1))
                                   : slot[1].first;
        __builtin_prefetch(blocks_.data() + std::max(after, 1U) - 1);
        if (slot->starts == 0) __builtin_prefetch(blocks_.data() + std::max(slot->first, 1U) - 1);
      }
    }
    for (size_t i = 0; i < count; ++i) {
      if (slots[i] != nullptr) addresses[i] = BlockAround(addresses[i], slots[i]);
    }
  }
}

uint32_t BlockIndex::BlockAround(uint64_t address, const Slot* slot) const {
  const uint64_t grain = uint64_t{1} << (address >> kGrainBits) % 64;
  const auto first = blocks_.begin() + slot->first;
  const auto after = slot->starts != 0
                         ? first + std::popcount(slot->starts & (2 * grain - 1))
                         : std::ranges::upper_bound(first, blocks_.begin() + slot[1].first, address,
                                                    {}, &Range::start);
  return after != blocks_.begin() && address < ReachOf(after[-1]) ? after - blocks_.begin() - 1
                                                                  : kNoBlock;
}

}  // namespace dowse::inspect
