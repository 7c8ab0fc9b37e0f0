#include "inspect/block_index.h"

#include <bit>

namespace dowse::inspect {

BlockIndex::BlockIndex(std::span<const Range> blocks) : blocks_(blocks) {
  constexpr uint64_t kWidestGap = 16 << 20;
  for (size_t first = 0, last = 0; first < blocks.size(); first = last) {
    uint64_t end = ReachOf(blocks[first]);
    for (++last; last < blocks.size() && blocks[last].start <= end + kWidestGap; ++last)
      end = std::max(end, ReachOf(blocks[last]));
    AddCluster(first, last, end);
    all_ = {blocks[0].start, end};
  }
}

void BlockIndex::AddCluster(size_t first, size_t last, uint64_t end) {
  const uint64_t start = blocks_[first].start;
  const auto shift = static_cast<unsigned>(std::bit_width((end - start) / (last - first)));
  clusters_.push_back({{start, end}, slots_.size(), shift});
  size_t block = first;
  for (uint64_t slot = 0; slot <= ((end - start) >> shift) + 1; ++slot) {
    while (block < last && (blocks_[block].start - start) >> shift < slot) ++block;
    slots_.push_back(block);
  }
}

bool BlockIndex::FindCluster(uint64_t address) {
  const auto cluster = std::ranges::upper_bound(clusters_, address, {}, &Range::end);
  if (cluster == clusters_.end() || !cluster->Contains(address)) return false;
  recent_ = *cluster;
  return true;
}

}  // namespace dowse::inspect
