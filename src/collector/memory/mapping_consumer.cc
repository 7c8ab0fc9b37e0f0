#include "collector/memory/mapping_consumer.h"

#include <algorithm>

#include "process/mappings.h"
#include "process/threads.h"

namespace dowse::collector {

using wire::MappingKind;

bool MappingConsumer::Take(const wire::MappingRecord& record, const Origin& origin) {
  constexpr uint64_t kAddressLimit = uint64_t{1} << 57U;
  if (record.kind > MappingKind::kBreak || record.start >= kAddressLimit || record.bytes == 0 ||
      record.bytes >= kAddressLimit)
    return false;
  const uint64_t end = record.start + record.bytes;
  const bool is_gone = record.kind == MappingKind::kGone;
  Remove({record.start, end}, is_gone ? record.since : UINT64_MAX);
  if (!is_gone)
    Add(record.start, {end, record.header.time, record.kind},
        record.kind == MappingKind::kOwn
            ? aggregator_.CellFor(heap_, origin.thread.owner, origin.stack)
            : capture::CellId{});
  return true;
}

void MappingConsumer::Add(uint64_t start, Entry entry, capture::CellId cell) {
  entries_[start] = entry;
  const uint64_t bytes = std::min(entry.end - start, wire::kMaxBlockBytes);
  if (cell != capture::CellId{})
    aggregator_.Allocate(heap_, start, wire::SampledSize::Of(bytes, wire::Interval::kExact), cell);
}

void MappingConsumer::Remove(inspect::Range range, uint64_t until) {
  auto next = entries_.upper_bound(range.start);
  if (next != entries_.begin() && std::prev(next)->second.end > range.start) --next;
  while (next != entries_.end() && next->first < range.end) {
    const auto [start, entry] = *next++;
    if (entry.time > until) continue;
    entries_.erase(start);
    const auto freed = aggregator_.FreeForNow(heap_, start);
    const capture::CellId cell = freed ? freed->block.cell : capture::CellId{};
    if (start < range.start) Add(start, {range.start, entry.time, entry.kind}, cell);
    if (entry.end > range.end) Add(range.end, entry, cell);
  }
}

void MappingConsumer::ForgetUnmapped(pid_t pid) {
  const std::vector<process::Region> regions = process::RegionsOf(process::LiveThreadOf(pid));
  uint64_t gap_start = 0;
  for (const process::Region& region : regions) {
    if (gap_start < region.start) Remove({gap_start, region.start}, UINT64_MAX);
    gap_start = region.end;
  }
}

uint64_t MappingConsumer::held_bytes() const {
  constexpr uint64_t kPerEntry = 80;
  return sizeof *this + entries_.size() * kPerEntry + heap_.blocks.Measure().bytes;
}

std::vector<inspect::Piece> MappingConsumer::Pieces() const {
  using inspect::Purpose;
  std::vector<inspect::Piece> pieces;
  for (const auto& [start, entry] : entries_) {
    pieces.push_back({{start, entry.end}});
    if (entry.kind == MappingKind::kAllocators) pieces.back().purpose = Purpose::kAllocator;
    if (entry.kind == MappingKind::kPools) pieces.back().purpose = Purpose::kPools;
  }
  heap_.blocks.ForEachRegion([&](uint64_t region, const auto& blocks) {
    for (const Block& block : blocks) {
      inspect::Piece& piece =
          *std::ranges::lower_bound(pieces, region + block.offset, {}, &inspect::Piece::start);
      piece = {piece, Purpose::kOwnMapping, IndexOf(block.cell)};
    }
  });
  return pieces;
}

}  // namespace dowse::collector
