#include "snapshot/image/image.h"

#include <algorithm>

namespace dowse::snapshot {

bool Image::Read(uint64_t address, std::span<std::byte> bytes) const {
  bool is_whole = true;
  while (!bytes.empty()) {
    size_t count = ReadSome(address, bytes);
    if (count == 0) {
      count = std::min(bytes.size(), kPageBytes - address % kPageBytes);
      std::ranges::fill(bytes.first(count), std::byte{});
      is_whole = false;
    }
    address += count;
    bytes = bytes.subspan(count);
  }
  return is_whole;
}

uint64_t Image::ResidentBytesIn(Range range) const {
  uint64_t bytes = 0;
  ForEachFilledPart(range, [&](Range part) { bytes += part.size(); });
  return bytes;
}

const process::Region* Image::RegionAt(uint64_t address) const {
  const auto after = std::ranges::upper_bound(regions, address, {}, &process::Region::start);
  return after != regions.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

bool Image::IsMapped(Range range) const {
  const process::Region* region = range.start < range.end ? RegionAt(range.start) : nullptr;
  if (region == nullptr) return false;
  for (; region->end < range.end; ++region) {
    if (region == &regions.back() || region[1].start != region->end) return false;
  }
  return true;
}

std::vector<Range> Image::AnonymousMemory() const {
  std::vector<Range> ranges;
  for (const process::Region& region : regions) {
    const bool is_anonymous = region.path.empty() || region.path.starts_with("/anon_hugepage");
    if (!is_anonymous || !region.is_writable || region.is_shared) continue;
    if (ranges.empty() || ranges.back().end != region.start) ranges.push_back({region.start});
    ranges.back().end = region.end;
  }
  return ranges;
}

std::vector<Range> Without(std::span<const Range> ranges, std::vector<Range> taken) {
  std::ranges::sort(taken, {}, &Range::start);
  std::vector<Range> rest;
  auto next = taken.begin();
  uint64_t taken_until = 0;
  for (const Range& range : ranges) {
    for (; next != taken.end() && next->start < range.end; ++next) {
      if (const uint64_t from = std::max(range.start, taken_until); from < next->start)
        rest.push_back({from, next->start});
      taken_until = std::max(taken_until, next->end);
    }
    if (const uint64_t from = std::max(range.start, taken_until); from < range.end)
      rest.push_back({from, range.end});
  }
  return rest;
}

}  // namespace dowse::snapshot
