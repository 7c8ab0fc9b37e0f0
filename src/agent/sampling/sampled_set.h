// The addresses whose free must be reported.
//
// In front is a filter, one bit per group of addresses, which every free reads. Neighbouring blocks
// have neighbouring bits, so the filter is cached about as well as the heap itself. Behind it is an
// exact set in buckets of one cache line; addresses that share a bit share their buckets, which
// lets a removal see whether the bit can be cleared. All zeros is the empty state, and nothing
// locks.
//
// A free may read the filter with relaxed order. The block's bit was set before malloc returned it,
// and a program must synchronise to hand a block to another thread. A bit is cleared only by a
// compare-and-swap of a word that was read before the search of the buckets, and all those steps
// are sequentially consistent. So an insertion is either found, or has changed the word's count.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "arch/cpu.h"

namespace dowse::agent {

class SampledSet {
  static constexpr unsigned kBitCountLog = 22;
  static constexpr unsigned kGroupBytesLog = 5;  // No two of glibc's blocks start in one group.
  // The second level is small, since the few early overflows would each touch a page of a large
  // one.
  static constexpr std::array<unsigned, 4> kBucketCountLogs = {13, 10, 15, 19};
  static constexpr uint64_t kAddressesPerCount = 32;

  struct alignas(64) Bucket {
    std::array<std::atomic<uintptr_t>, 7> addresses;
    std::atomic<bool> overflowed;
  };

 public:
  // Each level takes the overflow of the one before, and gets its memory when first needed.
  struct Levels {
    std::array<std::atomic<Bucket*>, kBucketCountLogs.size()> buckets{};
  };
  using MapZeroes = void* (*)(size_t bytes);  // May give null.

  // With no levels, every free is reported.
  void Start(Levels* empty_levels, MapZeroes map);

  // Makes frees cheap again once recording has ended.
  void Stop();

  // Empties a stopped set. `discard` must make whole pages read as zeros.
  void Clear(void (*discard)(void* pages, size_t bytes));

  [[gnu::always_inline]] bool MayHold(const void* block) const {
    const uint32_t group = GroupOf(reinterpret_cast<uintptr_t>(block));
    const auto bits =
        static_cast<uint32_t>(filter_[group / 32 & word_mask_.load(std::memory_order_relaxed)].load(
            std::memory_order_relaxed));
    return (bits >> (group % 32) & 1U) != 0;
  }

  void Insert(uintptr_t address) {
    if (!holds_everything_.load(std::memory_order_relaxed)) InsertExactly(address);
  }

  // Returns whether the address may have been in the set.
  bool Remove(uintptr_t address) {
    return holds_everything_.load(std::memory_order_relaxed) || RemoveExactly(address);
  }

  // An estimate. All threads write the count, so only a few addresses are in it.
  uint64_t size() const { return counted_.load(std::memory_order_relaxed) * kAddressesPerCount; }

 private:
  // Arenas are aligned alike, so the high bits move each to a place of its own.
  static uint32_t GroupOf(uintptr_t address) {
    return static_cast<uint32_t>(address >> kGroupBytesLog) +
           static_cast<uint32_t>(address >> 26U) * 0x278dde6dU;
  }
  static uint32_t BitOf(uintptr_t address) { return GroupOf(address) % (1U << kBitCountLog); }
  static bool IsCounted(uintptr_t address) {
    return address * 0x9e3779b97f4a7c15 < UINT64_MAX / kAddressesPerCount;
  }

  bool Prepare(size_t level);
  Bucket& BucketOf(uint32_t bit, size_t level) const;
  template <typename Visit>
  void ForEachSlot(uint32_t bit, Visit visit) const;
  void InsertExactly(uintptr_t address);
  bool RemoveExactly(uintptr_t address);
  void HoldEverything();

  // Zero makes the first word answer for all addresses.
  std::atomic<uint32_t> word_mask_ = 0;
  std::atomic<bool> holds_everything_ = false;
  Levels* levels_ = nullptr;
  MapZeroes map_ = nullptr;
  alignas(64) std::atomic<uint64_t> counted_ = 0;

  // The high half of a word counts insertions, so that a removal notices one that raced with it.
  alignas(arch::kLargestPageBytes)
      std::array<std::atomic<uint64_t>, (1U << kBitCountLog) / 32> filter_{};
};

}  // namespace dowse::agent
