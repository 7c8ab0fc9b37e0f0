#include "inspect/residency.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace dowse::inspect {
namespace {

// The page map of a vast, sparse piece would take seconds to read.
constexpr uint64_t kLargestCounted = uint64_t{64} << 30U;

// They add up to the region's own figure, which leaves out pages that were only read.
std::vector<uint64_t> SharesOf(const Target& target, const Area& area) {
  const uint64_t resident = area.region.resident;
  if (area.pieces.size() == 1) return {resident};
  std::vector<uint64_t> shares(area.pieces.size());
  // Thousands of small pieces cost one read, not one each.
  size_t next = 0;
  const auto count = [&](uint64_t start, uint64_t end) {
    while (area.pieces[next].end <= start) ++next;
    for (size_t i = next; i < shares.size() && area.pieces[i].start < end; ++i)
      shares[i] += std::min(end, area.pieces[i].end) - std::max(start, area.pieces[i].start);
  };
  const auto count_range = [&](uint64_t start, uint64_t end) {
    target.pages.ForEachRun(start, end, process::PageMap::Wanted::kResident, count);
  };
  uint64_t at = area.region.start;
  uint64_t* rest = &shares.back();
  for (size_t i = 0; i < shares.size(); ++i) {
    if (area.pieces[i].size() <= kLargestCounted) continue;
    count_range(std::exchange(at, area.pieces[i].end), area.pieces[i].start);
    rest = &shares[i];
  }
  count_range(at, area.region.end);

  const uint64_t counted = std::reduce(shares.begin(), shares.end());
  if (counted > resident) {
    const double scale = static_cast<double>(resident) / static_cast<double>(counted);
    for (uint64_t& share : shares)
      share = static_cast<uint64_t>(static_cast<double>(share) * scale);
  }
  if (at == area.region.start) rest = &*std::ranges::max_element(shares);
  *rest += resident - std::reduce(shares.begin(), shares.end());
  return shares;
}

}  // namespace

Residency ResidencyOf(const Target& target, const Layout& layout) {
  Residency residency;
  std::vector<dev_t> memory_devices;
  const auto is_shared_memory = [&](const process::MeasuredRegion& region) {
    if (!region.is_shared || major(region.device) != 0 || BelongsToDowse(region)) return false;
    if (memory_devices.empty()) memory_devices = process::MemoryDevicesOf(target.tid);
    return std::ranges::count(memory_devices, region.device) != 0;
  };
  for (const Area& area : layout.areas) {
    const std::vector<uint64_t> shares = SharesOf(target, area);
    const bool is_shared = is_shared_memory(area.region);
    for (size_t i = 0; i < shares.size(); ++i) {
      const Piece& piece = area.pieces[i];
      if (shares[i] == 0) continue;
      if (is_shared && !IsHeap(piece.purpose)) {
        residency.shared += shares[i];
        if (piece.purpose == Purpose::kOwnMapping)
          residency.own_mappings[piece.tag].shared += shares[i];
        continue;
      }
      const uint64_t anonymous = std::min(area.region.anonymous, shares[i]);
      // The pages of a file that have been written to are a binary's variables.
      const uint64_t written = piece.purpose == Purpose::kFile ? anonymous : 0;
      residency.by_purpose[Purpose::kStaticData] += written;
      residency.by_purpose[IsHeap(piece.purpose) ? Purpose::kAllocator : piece.purpose] +=
          shares[i] - written;
      if (piece.purpose != Purpose::kOwnMapping) continue;
      residency.own_mappings[piece.tag].bytes += shares[i];
      residency.mapped_files += shares[i] - anonymous;
    }
  }
  return residency;
}

uint64_t ProportionalBytesOf(pid_t pid) {
  uint64_t bytes = 0;
  for (const process::MeasuredRegion& region : process::MeasureRegions(pid))
    bytes += BelongsToDowse(region) ? 0 : region.proportional;
  return bytes;
}

}  // namespace dowse::inspect
