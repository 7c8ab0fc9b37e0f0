// Says when a tick should end early, at the top of a spike that would otherwise fall between two.
#pragma once

#include <algorithm>
#include <cstdint>

namespace dowse::collector {

class SpikeWatch {
 public:
  void StartFrom(double bytes) { high_bytes_ = std::max(1.1 * bytes, bytes + (256 << 10)); }

  // Before a free. `interval` is that of the block.
  bool IsAtTop(double bytes, uint64_t interval, uint64_t now_ns) {
    constexpr uint64_t kBriefestSpike = 5'000'000;
    // Each costs two ticks, so there is one a second, of which some may be saved up.
    constexpr uint64_t kSecond = 1'000'000'000;
    constexpr uint64_t kMostSaved = 32;
    if (bytes <= high_bytes_) [[likely]] {
      return false;
    }
    if (bytes <= high_bytes_ + 4 * static_cast<double>(interval) ||
        now_ns < low_ns_ + kBriefestSpike || spent_until_ns_ > now_ns + kMostSaved * kSecond)
      return false;
    spent_until_ns_ = std::max(spent_until_ns_, now_ns) + kSecond;
    StartFrom(bytes);
    return true;
  }

  void AfterFree(double bytes, uint64_t now_ns) {
    if (bytes <= high_bytes_) low_ns_ = now_ns;
  }

 private:
  double high_bytes_ = 0;
  uint64_t low_ns_ = 0;
  uint64_t spent_until_ns_ = 0;
};

}  // namespace dowse::collector
