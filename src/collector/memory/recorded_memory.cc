#include "collector/memory/recorded_memory.h"

#include <algorithm>

namespace dowse::collector {

inspect::KnownMemory RecordedMemory::Summarise() const {
  constexpr uint64_t kLargeBlockBytes = 64 << 10;
  inspect::KnownMemory known{.pieces = mappings.Pieces(), .ring_inode = ring_inode};
  heap.blocks.ForEachRegion([&](uint64_t start, const auto& blocks) {
    known.landmarks.push_back(start + blocks.begin()->offset);
    for (const Block& block : blocks) {
      if (block.size.bytes() >= kLargeBlockBytes) known.landmarks.push_back(start + block.offset);
    }
  });
  std::ranges::sort(known.landmarks);
  return known;
}

}  // namespace dowse::collector
