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
#include <optional>
#include <utility>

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
  // Returns the block that was at this address, if its free was never seen.
  std::optional<Block> Put(uint64_t address, Block block) {
    block.offset = address % kRegionBytes;
    Region& region = RegionOf(address);
    const auto [entry, is_new] = region.insert(block);
    if (is_new) return std::nullopt;
    return std::exchange(const_cast<Block&>(*entry), block);
  }

  std::optional<Block> Take(uint64_t address) {
    Region& region = RegionOf(address);
    const auto entry = region.find(static_cast<uint32_t>(address % kRegionBytes));
    if (entry == region.end()) return std::nullopt;
    const Block block = *entry;
    region.erase(entry);
    return block;
  }

 private:
  static constexpr uint64_t kRegionBytes = 256 << 10;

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
    Recent& recent = recent_[(number ^ number >> 8U) % recent_.size()];
    if (recent.number != number) [[unlikely]] {
      if (regions_.size() >= sweep_at_) Sweep();
      recent = {number, &regions_[number]};
    }
    return *recent.region;
  }

  // Programs that map and unmap move through ever new addresses.
  void Sweep() {
    absl::erase_if(regions_, [](const auto& entry) { return entry.second.empty(); });
    recent_.fill({});
    sweep_at_ = std::max(sweep_at_, regions_.size() * 2);
  }

  struct Recent {
    uint64_t number = UINT64_MAX;
    Region* region = nullptr;
  };
  std::array<Recent, 64> recent_;
  absl::node_hash_map<uint64_t, Region> regions_;
  size_t sweep_at_ = 1024;
};

}  // namespace dowse::collector
