// One process's sampled blocks that have not been freed.
//
// There is a small table for each region of addresses. Neighbouring blocks then share cache lines,
// and growing never needs a second copy of all the blocks.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "capture/footprint.h"
#include "capture/ids.h"
#include "wire/records.h"

namespace dowse::collector {

struct Block {
  uint32_t offset : 30;  // In its region.
  uint32_t chooses_peak : 1;
  uint32_t values_peak : 1;
  capture::CellId cell;
  wire::SampledSize size;
  uint64_t born_ns;
};
static_assert(sizeof(Block) == 24);

class LiveBlocks {
 public:
  static constexpr uint64_t kRegionBytes = 256 << 10;

  // These take functions, since returning an optional block costs more than finding it.

  // Calls `on_displaced` with the block that was at this address, if its free was never seen.
  template <typename OnDisplaced>
  void Put(uint64_t address, Block block, OnDisplaced on_displaced) {
    block.offset = address % kRegionBytes;
    bool is_new = false;
    const auto entry = RegionOf(address).lazy_emplace(OffsetOf(address), [&](const auto& make) {
      is_new = true;
      make(block);
    });
    if (!is_new) on_displaced(std::exchange(const_cast<Block&>(*entry), block));
  }

  template <typename OnFound>
  bool Take(uint64_t address, OnFound on_found) {
    Region& region = RegionOf(address);
    const auto entry = region.find(OffsetOf(address));
    if (entry == region.end()) return false;
    on_found(*entry);
    region.erase(entry);
    return true;
  }

  // There must be one.
  const Block& At(uint64_t address) const {
    return *regions_.at(address / kRegionBytes).find(OffsetOf(address));
  }

  // The block that an address is in, and its start. It is null if that block was not sampled, or
  // starts very far back.
  std::pair<const Block*, uint64_t> Around(uint64_t address) const {
    constexpr uint64_t kMostRegions = 1024;
    const uint64_t last = address / kRegionBytes;
    for (uint64_t number = last; number != 0 && last - number < kMostRegions; --number) {
      const auto region = regions_.find(number);
      if (region == regions_.end()) continue;
      bool has_earlier = false;
      for (const Block& block : region->second) {
        const uint64_t start = number * kRegionBytes + block.offset;
        if (address - start < block.size.bytes()) return {&block, start};
        has_earlier |= start <= address;
      }
      if (has_earlier) break;
    }
    return {};
  }

  const Block* Find(uint64_t address) const {
    const auto region = regions_.find(address / kRegionBytes);
    if (region == regions_.end()) return nullptr;
    const auto found = region->second.find(OffsetOf(address));
    return found != region->second.end() ? &*found : nullptr;
  }

  // `visit` must leave the offset alone.
  template <typename Visit>
  void ForEach(Visit visit) {
    for (const auto& [number, region] : regions_) {
      for (const Block& block : region) visit(const_cast<Block&>(block));
    }
  }

  // `keeps` may change the block, but for its offset.
  template <typename Keeps>
  void KeepIf(Keeps keeps) {
    for (auto& [number, region] : regions_)
      absl::erase_if(region, [&](const Block& block) { return !keeps(const_cast<Block&>(block)); });
  }

  // Visits each region's first address and blocks, in the order of addresses.
  template <typename Visit>
  void ForEachRegion(Visit visit) const {
    std::vector<std::pair<uint64_t, const Region*>> sorted;
    for (const auto& [number, region] : regions_) {
      if (!region.empty()) sorted.emplace_back(number * kRegionBytes, &region);
    }
    std::ranges::sort(sorted);
    for (const auto& [start, region] : sorted) visit(start, *region);
  }

  // Gives back the room of blocks that have gone.
  void Shrink() {
    DropEmptyRegions();
    for (auto& [number, region] : regions_) {
      if (region.size() < region.capacity() * 7 / 16) region.rehash(0);
    }
  }

  struct Footprint {
    uint64_t bytes = 0;
    uint64_t spare_bytes = 0;  // `Shrink` would free at least about this many.
  };

  // Takes time in proportion to the regions.
  Footprint Measure() const {
    Footprint all;
    for (const auto& [number, region] : regions_) {
      const uint64_t bytes = 2 * sizeof region + capture::FootprintOf(region);
      const uint64_t needed = 2 * sizeof region + region.size() * (sizeof(Block) + 1) * 16 / 7;
      all.bytes += bytes;
      all.spare_bytes += region.empty() ? bytes : bytes - std::min(bytes, needed);
    }
    return all;
  }

  // GCC deletes a call that only prefetches, unless it is inlined early.
  [[gnu::flatten]] void Prefetch(uint64_t address) {
    RegionOf(address).prefetch(OffsetOf(address));
  }

 private:
  static uint32_t OffsetOf(uint64_t address) { return address % kRegionBytes; }

  struct ByOffset {
    using is_transparent = void;
    static uint32_t KeyOf(uint32_t offset) { return offset; }
    static uint32_t KeyOf(const Block& block) { return block.offset; }
    size_t operator()(const auto& key) const { return KeyOf(key) * 0x9e3779b97f4a7c15U >> 32U; }
    bool operator()(const auto& left, const auto& right) const {
      return KeyOf(left) == KeyOf(right);
    }
  };
  using Region = absl::flat_hash_set<Block, ByOffset, ByOffset>;

  Region& RegionOf(uint64_t address) {
    const uint64_t number = address / kRegionBytes;
    // The arenas of threads are aligned alike, so the high bits move each to a place of its own.
    Recent& recent = recent_[(number + (number >> 8U) * 633) % recent_.size()];
    if (recent.number != number) [[unlikely]] {
      recent = {number, &Lookup(number)};
    }
    return *recent.region;
  }

  [[gnu::noinline]] Region& Lookup(uint64_t number) {
    // Programs that map and unmap move through ever new addresses.
    if (regions_.size() >= sweep_at_) {
      DropEmptyRegions();
      sweep_at_ = std::max(sweep_at_, regions_.size() * 2);
    }
    return regions_[number];
  }

  void DropEmptyRegions() {
    absl::erase_if(regions_, [](const auto& entry) { return entry.second.empty(); });
    recent_.fill({});
  }

  struct Recent {
    uint64_t number = UINT64_MAX;
    Region* region = nullptr;
  };
  std::array<Recent, 1024> recent_;
  absl::node_hash_map<uint64_t, Region> regions_;
  size_t sweep_at_ = 1024;
};

}  // namespace dowse::collector
