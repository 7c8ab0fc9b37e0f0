// Lets a thread record its large blocks exactly, as long as they are rare.
//
// Each doubling of size has its own credit, so a buffer that is allocated all the time does not use
// up that of a rare, larger one. Ordinary samples earn it back, which bounds the cost.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "wire/records.h"

namespace dowse::agent {

class LargeBlockCredit {
 public:
  bool Spend(size_t bytes) {
    if (bytes < wire::kLargeBlockBytes) return false;
    const size_t doublings = std::bit_width(bytes / wire::kLargeBlockBytes) - 1;
    uint8_t& spent = spent_[std::min(doublings, spent_.size() - 1)];
    if (spent == kMost) return false;
    ++spent;
    return true;
  }

  void CountSample() {
    if (++samples_ % kSamplesPerCredit != 0) return;
    for (uint8_t& spent : spent_) spent -= spent != 0 ? 1 : 0;
  }

 private:
  static constexpr uint8_t kMost = 128;
  static constexpr uint8_t kSamplesPerCredit = 16;

  std::array<uint8_t, 7> spent_{};
  uint8_t samples_ = 0;
};

}  // namespace dowse::agent
