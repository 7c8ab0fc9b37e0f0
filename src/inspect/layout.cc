#include "inspect/layout.h"

#include <algorithm>

#include "base/text.h"
#include "inspect/glibc.h"

namespace dowse::inspect {
namespace {

using process::MeasuredRegion;

constexpr uint64_t kUsualStackBytes = 8 << 20;

class LayoutReader {
 public:
  LayoutReader(const Target& target, const KnownMemory& known) : target_(target), known_(known) {}

  Layout Read() {
    std::vector<MeasuredRegion> regions = process::MeasureRegions(target_.tid);
    for (size_t i = 0; i < regions.size(); ++i) {
      MeasuredRegion& region = regions[i];
      if (region.offset == 0 && region.inode != 0 && HasCode(std::span(regions).subspan(i)))
        EnterImage(region);
      layout_.has_ring |= region.is_shared && region.inode == known_.ring_inode;
      if (region.resident + region.elsewhere == 0) continue;
      layout_.areas.push_back({std::move(region)});
      Cut(layout_.areas.back());
    }
    return std::move(layout_);
  }

 private:
  static bool HasCode(std::span<const MeasuredRegion> from) {
    // Changes of protection split a mapping. A gap between segments has no file.
    const auto decisive = std::ranges::find_if(from, [&](const MeasuredRegion& next) {
      return next.is_code || (next.inode != from[0].inode && next.is_readable);
    });
    return decisive != from.end() && decisive->inode == from[0].inode;
  }

  // A binary's zeroed variables are anonymous memory, and only its headers say where they end.
  void EnterImage(const MeasuredRegion& first) {
    const auto image = process::LoadedImage::At(target_.memory, first.start);
    if (!image) return;
    image_ = {{first.start, (image->range().end + kPageBytes - 1) & ~(kPageBytes - 1)},
              BelongsToDowse(first) ? Purpose::kDowse : Purpose::kStaticData};
  }

  void Cut(Area& area) {
    const MeasuredRegion& region = area.region;
    if (BelongsToDowse(region))
      return area.pieces.push_back({{region.start, region.end}, Purpose::kDowse});
    uint64_t at = region.start;
    for (auto known = std::ranges::upper_bound(known_.pieces, at, {}, &Piece::end);
         known != known_.pieces.end() && known->start < region.end; ++known) {
      Recognise(area, {at, std::max(at, known->start)});
      at = std::min(known->end, region.end);
      area.pieces.push_back(
          {{std::max(known->start, region.start), at}, known->purpose, known->tag});
    }
    Recognise(area, {at, region.end});
    std::ranges::sort(area.pieces, {}, &Piece::start);
  }

  void Recognise(Area& area, Range rest) {
    if (!area.region.path.empty() || area.region.is_vdso) return Add(area, {rest, Purpose::kFile});
    if (area.region.is_main_stack) return Add(area, {rest, Purpose::kStack});
    if (image_.Contains(rest.start)) {
      Add(area, {{rest.start, std::min(image_.end, rest.end)}, image_.purpose});
      rest.start = std::min(image_.end, rest.end);
    }
    if (area.region.is_break) return Add(area, {rest, Purpose::kMainHeap});
    while (rest.size() != 0) {
      const auto stack = ThreadStackBelow(target_, rest.end);
      if (!stack) break;
      Add(area,
          {{std::max(stack->start, rest.start), rest.end}, Purpose::kStack, stack->descriptor});
      rest.end = area.pieces.back().start;
    }
    for (; rest.size() != 0; rest.start = area.pieces.back().end) Add(area, FirstPieceOf(rest));
  }

  Piece FirstPieceOf(Range rest) const {
    const auto first = [&](uint64_t bytes, Purpose purpose, uint64_t tag = 0) {
      return Piece{{rest.start, rest.start + std::min(bytes, rest.size())}, purpose, tag};
    };
    if (ArenaAt(target_, rest.start) != 0) return first(kArenaBytes, Purpose::kArena);
    if (const uint64_t bytes = MappedChunkAt(target_, rest.start); bytes != 0)
      return first(bytes, Purpose::kAllocator);
    if (rest.size() > kUsualStackBytes) {
      if (const auto stack = ThreadStackBelow(target_, rest.start + kUsualStackBytes);
          stack && stack->start <= rest.start)
        return first(kUsualStackBytes, Purpose::kStack, stack->descriptor);
    }
    const auto block = std::ranges::lower_bound(known_.landmarks, rest.start);
    if (block == known_.landmarks.end() || *block >= rest.end) return {rest};
    const uint64_t page = *block & ~(kPageBytes - 1);
    if (page > rest.start && MappedChunkAt(target_, page) != 0) return {{rest.start, page}};
    return {rest, Purpose::kAroundBlocks};
  }

  static void Add(Area& area, Piece piece) {
    if (piece.size() != 0) area.pieces.push_back(piece);
  }

  const Target& target_;
  const KnownMemory& known_;
  Layout layout_;
  Piece image_;
};

}  // namespace

bool BelongsToDowse(const MeasuredRegion& region) {
  if (region.path.empty()) return region.HasFlag("dd") && region.HasFlag("rr");
  const std::string_view name = BaseName(region.path);
  return name.starts_with("libdowse") || name.starts_with("memfd:libdowse") ||
         name.starts_with("memfd:dowse");
}

Layout ReadLayout(const Target& target, const KnownMemory& known) {
  return LayoutReader(target, known).Read();
}

}  // namespace dowse::inspect
