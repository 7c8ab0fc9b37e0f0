// An arena's last bin is never used, and an empty bin points to itself. From there, all else in the
// arena lies at the same distance in every version. Only what comes before `top` has changed.
#include "snapshot/allocators/glibc_arenas.h"

#include <set>

namespace dowse::snapshot {
namespace {

constexpr uint64_t kBinCount = 127;
// From the first bin:
constexpr uint64_t kTopBefore = 16;
constexpr uint64_t kNextArena = 2048;
constexpr uint64_t kSystemBytes = 2072;
constexpr uint64_t kStateEnd = 2088;
// From an arena's start to its first bin: with fast bins, before 2.27, and without.
constexpr std::array<uint64_t, 3> kHeadSizes{112, 104, 24};
constexpr uint64_t kFastBinBytes = 80;
constexpr size_t kMostArenas = 1 << 16;

class ArenaFinder {
 public:
  ArenaFinder(const Image& image, Heap& heap) : image_(image), heap_(heap) {}

  void Search(Range data) {
    Reader words = Reader::Sequential(image_);
    for (uint64_t at = data.start; at + 16 <= data.end; at += 8) {
      if (words.Word(at) == at - 16 && words.Word(at + 8) == at - 16 && words.Word(at + 16) != at)
        TryMain(at - 16 * (kBinCount - 1));
    }
  }

  std::vector<GlibcArena> arenas;

 private:
  bool HasBinsAt(uint64_t bins) {
    for (uint64_t bin = bins; bin < bins + 16 * kBinCount; bin += 16) {
      if (memory_.Word(bin) < kPageBytes || memory_.Word(bin + 8) < kPageBytes) return false;
    }
    const uint64_t last = bins + 16 * (kBinCount - 1);
    return memory_.Word(last) == last - 16;
  }

  // The arenas form a ring, so the head has the size with which that closes.
  void TryMain(uint64_t bins) {
    if (!HasBinsAt(bins)) return;
    for (const uint64_t head : kHeadSizes) {
      const uint64_t next = memory_.Word(bins + kNextArena);
      const bool is_alone = next == bins - head;
      if (!is_alone && !(HasBinsAt(next + head) && next % kPageBytes <= 64)) continue;
      AddMain(ArenaAt(bins - head, head));
      for (uint64_t at = next; at != bins - head; at = memory_.Word(at + head + kNextArena)) {
        if (!HasBinsAt(at + head) || arenas.size() > kMostArenas || !seen_.insert(at).second)
          return heap_.NoteFlaw("glibc's list of arenas is broken, so some may be missing.");
        AddOther(ArenaAt(at, head));
      }
      return;
    }
    // Then the second arena is not in the image.
    if (image_.RegionAt(memory_.Word(bins - kTopBefore)) == nullptr) return;
    AddMain(ArenaAt(bins - kHeadSizes.back(), kHeadSizes.back()));
    heap_.NoteFlaw("glibc's list of arenas is broken, so some may be missing.");
  }

  GlibcArena ArenaAt(uint64_t start, uint64_t head) {
    const uint64_t top_field = start + head - kTopBefore;
    return {.state = {start, start + head + kStateEnd},
            .fast_bins = {head > kFastBinBytes ? top_field - kFastBinBytes : top_field, top_field},
            .top = memory_.Word(top_field)};
  }

  void AddMain(GlibcArena arena) {
    constexpr uint32_t kNotContiguous = 2;
    arena.is_main = true;
    arena.is_scattered = (memory_.HalfWord(arena.state.start + 4) & kNotContiguous) != 0;
    const uint64_t bytes = memory_.Word(arena.state.end - kStateEnd + kSystemBytes);
    const uint64_t end = RoundUp(arena.top + (memory_.Word(arena.top + 8) & ~uint64_t{7}), 16);
    if (bytes != 0 && !arena.is_scattered) {
      if (image_.IsMapped({end - bytes, end}) && arena.top < end) {
        arena.heaps.push_back({RoundUp(end - bytes, 16), end});
      } else {
        arena.is_scattered = true;
        heap_.NoteFlaw("glibc's main arena was being changed, or is corrupt.");
      }
    }
    arenas.push_back(std::move(arena));
  }

  // A heap starts with its arena, the heap before it and its size. The first has the arena next.
  void AddOther(GlibcArena arena) {
    const uint64_t head = arena.state.start % kPageBytes;
    uint64_t start = 0;
    // With huge pages, heaps have other sizes.
    for (const unsigned bits : {26, 23, 32}) {
      if (memory_.Word(arena.top >> bits << bits) == arena.state.start && start == 0)
        start = arena.top >> bits << bits;
    }
    for (uint64_t end = 0; end == 0 || start != 0; start = memory_.Word(start + 8)) {
      end = start + memory_.Word(start + 16);
      const uint64_t first =
          start + head == arena.state.start ? RoundUp(arena.state.end, 16) : start + head;
      if (memory_.Word(start) != arena.state.start || (start | end) % kPageBytes != 0 ||
          first % 16 != 0 || !image_.IsMapped({first, end}) || !seen_.insert(start).second) {
        heap_.NoteFlaw("One of glibc's arenas has a broken list of heaps, so blocks are missing.");
        break;
      }
      arena.heaps.push_back({first, end});
    }
    arenas.push_back(std::move(arena));
  }

  const Image& image_;
  Heap& heap_;
  Reader memory_ = Reader::Random(image_);
  std::set<uint64_t> seen_;
};

}  // namespace

std::vector<GlibcArena> FindGlibcArenas(const Image& image, const Modules& modules, Heap& heap) {
  // It has initial values, so it is not among the zeroed variables, which may be vast.
  constexpr uint64_t kMostSearchedBytes = 64 << 20;
  ArenaFinder finder(image, heap);
  for (const auto& module : modules.all()) {
    if (!module->is_executable && module->path().find("/libc") == std::string::npos) continue;
    for (const Range& data : module->data) {
      image.ForEachFilledPart({data.start, std::min(data.end, data.start + kMostSearchedBytes)},
                              [&](Range part) { finder.Search(part); });
    }
  }
  return std::move(finder.arenas);
}

}  // namespace dowse::snapshot
