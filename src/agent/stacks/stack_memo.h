// Recognises a stack that the thread has recorded before, without walking it.
//
// A walk depends only on its starting registers and on the words that it reads. An entry lists
// those words with their places, and if all are still there the stack is the same. The loads do not
// depend on each other, so this is several times faster than a walk; and the record needs only the
// entry's number, which spares the collector its lookups too.
//
// Stacks with the same leaf and depth meet at one entry. The first word that differs then picks the
// next entry to try, so the entries form a trie.
#pragma once

#include <array>
#include <cstdint>

#include "agent/system.h"
#include "wire/records.h"

namespace dowse::agent {

class StackMemo {
 public:
  struct Search {
    bool is_found;
    uint64_t key;  // Where the stack is, or belongs.

    uint16_t slot() const { return (key >> 40U) % wire::kMemoSlots; }
  };

  void Clear() {
    ++epoch_;
    used_ = 0;
  }

  // `leaf` is the caller of a hook.
  [[gnu::always_inline]] Search Find(const FrameRegisters& leaf) {
    const uint64_t first_key = Mix(leaf.sp << 20U, leaf.pc);
    uint64_t word = 0;
    // A loop would otherwise take the same way through the trie again and again.
    if (first_key == last_first_key_ && Check(last_key_, leaf, word) == Match::kSame)
      return {true, last_key_};
    uint64_t key = first_key;
    for (int hop = 0; hop < kMostHops; ++hop, key = Mix(key, word)) {
      const Match match = Check(key, leaf, word);
      if (match == Match::kNoEntry) break;
      if (match == Match::kDiffers) continue;
      last_first_key_ = first_key;
      last_key_ = key;
      return {true, key};
    }
    return {false, key};
  }

  // Makes an entry after a search that failed. `list_words` calls its argument with the place and
  // value of each word, innermost first. `leaf.fp` is zero if it does not matter.
  template <typename ListWords>
  void Add(const Search& search, const FrameRegisters& leaf, ListWords list_words) {
    if (used_ + kMostChecks > checks_.size()) Clear();
    const uint32_t first = used_;
    bool fits = true;
    list_words([&](uintptr_t place, uint64_t word) {
      const uint64_t index = (place - leaf.sp + sizeof word) / sizeof word;
      fits = fits && index <= kPlaceMask && word >> (64 - kPlaceBits) == 0;
      checks_[used_++] = word << kPlaceBits | index;
    });
    entries_[search.slot()] = {
        search.key, fits ? leaf.sp : 0,           leaf.fp,
        epoch_,     static_cast<uint16_t>(first), static_cast<uint16_t>(used_ - first)};
  }

  // The collector gives the slot to the stack just walked, even if that gets no entry.
  void Vacate(const Search& search) { entries_[search.slot()].sp = 0; }

 private:
  static constexpr int kMostHops = 8;
  static constexpr unsigned kPlaceBits = 16;
  static constexpr uint64_t kPlaceMask = (1U << kPlaceBits) - 1;
  static constexpr size_t kMostChecks = 2 * (wire::kMaxFrames + 2);

  static uint64_t Mix(uint64_t key, uint64_t word) {
    return (key ^ key >> 47U ^ word) * 0x9e3779b97f4a7c15;
  }

  struct Entry {
    uint64_t key;
    uintptr_t sp;
    uintptr_t fp;
    uint32_t epoch;
    uint16_t first;
    uint16_t count;
  };

  enum class Match : uint8_t { kNoEntry, kDiffers, kSame };

  // Leaves the first word that differs in `word`.
  [[gnu::always_inline]] Match Check(uint64_t key, const FrameRegisters& leaf,
                                     uint64_t& word) const {
    const Entry& entry = entries_[Search{false, key}.slot()];
    if (entry.key != key || entry.epoch != epoch_ || entry.sp != leaf.sp) return Match::kNoEntry;
    word = leaf.fp;
    if (entry.fp != 0 && entry.fp != leaf.fp) return Match::kDiffers;
    const uintptr_t base = leaf.sp - sizeof word;
    const uint64_t* check = &checks_[entry.first];
    for (const uint64_t* const end = check + entry.count; check != end; ++check) {
      word = arch::WithoutSignature(Load(base + (*check & kPlaceMask) * sizeof word));
      if (word != *check >> kPlaceBits) return Match::kDiffers;
    }
    return Match::kSame;
  }

  uint64_t last_first_key_;
  uint64_t last_key_;
  uint32_t epoch_;
  uint32_t used_;
  alignas(64) std::array<Entry, wire::kMemoSlots> entries_;
  std::array<uint64_t, 16384> checks_;  // A word, above its distance from the leaf.
};

}  // namespace dowse::agent
