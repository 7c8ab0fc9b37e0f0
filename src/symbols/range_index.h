#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace dowse::symbols {

// Finds the range that really contains an address, never merely the nearest one.
template <typename T>
class RangeIndex {
 public:
  void Add(uint64_t start, uint64_t end, T value) {
    if (start < end) ranges_.push_back({start, end, end, std::move(value)});
  }

  // Call once, after the last Add.
  void Sort() {
    std::ranges::stable_sort(ranges_, {}, &Range::start);
    uint64_t reach = 0;
    for (Range& range : ranges_) range.reach = reach = std::max(reach, range.end);
  }

  // Offers each containing range, the latest start first, until `accept` returns true.
  template <typename Accept>
  void Find(uint64_t address, Accept accept) const {
    auto after = std::ranges::upper_bound(ranges_, address, {}, &Range::start);
    for (; after != ranges_.begin() && after[-1].reach > address; --after) {
      if (after[-1].end > address && accept(after[-1].value)) return;
    }
  }

 private:
  struct Range {
    uint64_t start;
    uint64_t end;
    uint64_t reach;  // The furthest end so far.
    T value;
  };
  std::vector<Range> ranges_;
};

}  // namespace dowse::symbols
