// Samples the frees of blocks from before an attach, without which a cache that only replaces its
// entries would seem to grow.
//
// Such a block is one whose address has not been handed out since. To remember every address would
// cost too much, so the choice of samples depends on the address and size alone. An allocation then
// knows whether its free could be chosen, and only those are marked. Marks stay, since the old
// block at that address has gone for good. All zeros is the state that samples nothing, and nothing
// locks.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "agent/sampling/sampler.h"
#include "arch/cpu.h"
#include "wire/session.h"

namespace dowse::agent {

class OldBlocks {
 public:
  // The marks must be zeros.
  void Start(uint64_t salt) {
    salt_ = salt;
    work_ = 0;
    mark_count_ = 0;
    shift_ = 64 - kFirstIntervalLog;
  }
  void Stop(void (*discard)(void* pages, size_t bytes)) {
    if (shift_.exchange(0) != 0) discard(marks_.data(), sizeof marks_);
  }
  bool is_on() const { return shift_.load(kRelaxed) != 0; }

  [[gnu::always_inline]] void NoteNew(const void* block, size_t bytes) {
    // No allocator's usable size is more than this.
    if (MayChoose(block, 2 * bytes + 64)) [[unlikely]] {
      Mark(HashOf(block), 1);
    }
  }

  [[gnu::always_inline]] bool MayChoose(const void* block, size_t usable_bytes) const {
    return HashOf(block) >> shift_.load(kRelaxed) < usable_bytes;
  }

  // For an allocator whose sizes take time to find.
  [[gnu::always_inline]] bool MayBeOld(const void* block, size_t most_bytes) const {
    const uint64_t hash = HashOf(block);
    return MayChoose(block, most_bytes) &&
           (marks_[(hash >> 6U) % marks_.size()].load(kRelaxed) >> hash % 64 & 1U) == 0;
  }

  // Gives the interval at which the free is sampled, if it is of an old block and is chosen.
  std::optional<wire::Interval> TakeSample(const void* block, size_t usable_bytes) {
    const uint64_t hash = HashOf(block);
    const unsigned interval_log = 64 - shift_.load(kRelaxed);
    if (interval_log > kLastIntervalLog ||
        NegativeLog(~hash) >> (32 - interval_log) >= usable_bytes || !Mark(hash, kWorkOfSample))
      return std::nullopt;
    // Some old blocks are missed for sharing their mark with another address.
    const uint64_t unmarked = kMarks - std::min<uint64_t>(mark_count_.load(kRelaxed), kMarks / 2);
    return wire::IntervalOf((kMarks << interval_log) / unmarked);
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr uint64_t kMarks = 1 << 21;
  static constexpr unsigned kFirstIntervalLog = 10;
  static constexpr unsigned kLastIntervalLog = 30;
  static constexpr uint32_t kWorkOfSample = 4;
  static constexpr uint32_t kWorkOfInterval = 32 << 10;

  uint64_t HashOf(const void* block) const {
    const uint64_t mixed = (reinterpret_cast<uintptr_t>(block) ^ salt_) * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 32U) * 0xbf58476d1ce4e5b9;
  }

  // Returns whether the mark is new. The interval doubles as they add up, which bounds their
  // number. It must never narrow, or a new block could be chosen that was not marked.
  [[gnu::noinline]] bool Mark(uint64_t hash, uint32_t work) {
    std::atomic<uint64_t>& word = marks_[(hash >> 6U) % marks_.size()];
    const uint64_t bit = uint64_t{1} << hash % 64;
    if ((word.load(kRelaxed) & bit) != 0 || (word.fetch_or(bit, kRelaxed) & bit) != 0) return false;
    mark_count_.fetch_add(1, kRelaxed);
    if (uint32_t shift = shift_.load(kRelaxed);
        work_.fetch_add(work, kRelaxed) % kWorkOfInterval + work >= kWorkOfInterval &&
        shift > 64 - kLastIntervalLog)
      shift_.compare_exchange_strong(shift, shift - 1, kRelaxed);
    return true;
  }

  std::atomic<uint32_t> shift_ = 0;  // 64 less the logarithm of the interval.
  uint64_t salt_ = 0;
  alignas(64) std::atomic<uint32_t> work_ = 0;
  std::atomic<uint32_t> mark_count_ = 0;
  alignas(arch::kLargestPageBytes) std::array<std::atomic<uint64_t>, kMarks / 64> marks_{};
};

}  // namespace dowse::agent
