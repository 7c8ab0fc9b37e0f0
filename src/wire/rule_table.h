// Ready-made unwind rules, which the collector publishes and the agent follows.
//
// This is an open-addressed table from a code address to one word. It starts small, so that a
// short process touches few pages; to grow it, the collector fills the next level and then
// switches to it. A rule for a library that can be unloaded is stamped with the number of unloads
// so far, so every unload retires all such rules at once, with no help from the collector.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "arch/registers.h"

namespace dowse::wire {

// How to find the canonical frame address (CFA), which is the caller's stack pointer.
enum class Step : uint8_t {
  kUnknown,
  kFromSp,     // CFA = sp + offset
  kFromFp,     // CFA = fp + offset
  kGuessFp,    // As kFromFp, for code that has no unwind information.
  kRealigned,  // CFA = *(fp - offset), and the caller's fp is *fp.
  kSignal,     // A ucontext lies at sp.
  kRoot,
  kNeedsCopy,  // Only the collector can follow this rule.
};

struct WalkRule {
  static constexpr uint64_t kMaxFrame = (1U << 28U) - 1;
  static constexpr uint64_t kMaxCfaWords = (1U << (32 - arch::kRecordDistanceBits)) - 1;
  static constexpr uint64_t kMaxFpWords = (1U << arch::kRecordDistanceBits) - 1;

  // Unless a call pushes the return address, that lies just above the place for fp. If there is no
  // such place, it is still in the link register.
  uint64_t frame : 28;
  Step step : 3;
  uint64_t saved_fp_words : arch::kRecordDistanceBits;  // Below the CFA. Zero if there is no place.
  uint64_t saves_only_link : 1;                         // The place holds something else.
  uint64_t cfa_words : 32 - arch::kRecordDistanceBits;

  bool saves_fp() const {
    return saved_fp_words != 0 && (arch::kCallPushesReturnAddress || saves_only_link == 0);
  }
};
static_assert(sizeof(WalkRule) == 8);

inline constexpr WalkRule kFramePointerRule{.step = Step::kGuessFp,
                                            .saved_fp_words = arch::kFrameRecordWords,
                                            .cfa_words = arch::kFrameRecordWords};

struct RuleEntry {
  std::atomic<uint64_t> key;  // Address, with the stamp above it. Written last.
  std::atomic<uint64_t> rule;
};

inline constexpr uint32_t kRuleLevels = 5;
inline constexpr uint32_t kMaxRuleProbes = 32;
inline constexpr unsigned kStampShift = 48;
inline constexpr uint64_t kRuleAddressMask = (uint64_t{1} << kStampShift) - 1;
inline constexpr uint64_t kPermanentStamp = 0;
inline constexpr uint64_t kExhaustedStamp = 0xffff;  // Never published.

constexpr uint64_t StampAfter(uint32_t unload_count) {
  return std::min(uint64_t{unload_count} + 1, kExhaustedStamp);
}
constexpr size_t RuleCapacity(uint32_t level) { return size_t{1024} << (2 * level); }
constexpr size_t RuleLevelStart(uint32_t level) { return (RuleCapacity(level) - 1024) / 3; }

using RuleTables = std::array<RuleEntry, RuleLevelStart(kRuleLevels)>;

class RuleLevel {
 public:
  RuleLevel(RuleTables& tables, uint32_t level) {
    level = std::min(level, kRuleLevels - 1);
    entries_ = &tables[RuleLevelStart(level)];
    mask_ = RuleCapacity(level) - 1;
  }

  // The entry that holds `address` or would take it; null if its neighbourhood is full.
  RuleEntry* Slot(uint64_t address, uint64_t& key) const {
    size_t index = (address * 0x9e3779b97f4a7c15U) >> 40U;
    for (uint32_t probe = 0; probe < kMaxRuleProbes; ++probe, ++index) {
      RuleEntry& entry = entries_[index & mask_];
      key = entry.key.load(std::memory_order_acquire);
      if ((key & kRuleAddressMask) == address || key == 0) return &entry;
    }
    return nullptr;
  }

  WalkRule Find(uint64_t address, uint64_t stamp) const {
    uint64_t key = 0;
    const RuleEntry* entry = Slot(address, key);
    if (entry == nullptr || key == 0) return {};
    if (key != address && key >> kStampShift != stamp) return {};
    return std::bit_cast<WalkRule>(entry->rule.load(std::memory_order_relaxed));
  }

 private:
  RuleEntry* entries_;
  size_t mask_;
};

}  // namespace dowse::wire
