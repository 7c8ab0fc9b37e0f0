// A chunk starts two words before its block, and the second is its size. Whether it is in use shows
// in the next one's size. Chunks in a thread's cache or a fast bin look used, until those lists
// have been followed.
#include <algorithm>

#include "snapshot/allocators/glibc_arenas.h"

namespace dowse::snapshot {
namespace {

constexpr uint64_t kPreviousIsUsed = 1;
constexpr uint64_t kIsMapped = 2;
constexpr uint64_t kIsOfOtherArena = 4;
constexpr uint64_t kSmallestChunk = 32;
constexpr uint64_t kSmallCacheBins = 64;

// A thread's cache has a 1- or 2-byte count for each bin, and then the bins. 2.42 has added some.
struct CacheLayout {
  uint64_t bins;
  uint64_t counts_bytes;
};
constexpr std::array<CacheLayout, 3> kCacheLayouts{{{64, 128}, {64, 64}, {76, 152}}};

class ChunkWalker {
 public:
  ChunkWalker(const Image& image, const Modules& modules, Heap& heap)
      : image_(image), modules_(modules), heap_(heap) {}

  void Walk() {
    states_ = FindGlibcArenas(image_, modules_, heap_);
    for (const GlibcArena& state : states_) {
      Arena& arena =
          heap_.arenas.emplace_back(Arena{fmt::format("glibc {}", &state - states_.data())});
      heap_.territory.push_back({state.state});
      for (const Range& range : state.heaps) AddStretch({range, &state, &arena});
      if (state.is_scattered && scattered_.arena == nullptr) scattered_ = {{}, &state, &arena};
    }
    Arena mapped{"glibc's mapped blocks"};
    // Before the first call that needs an arena, there may be large blocks all the same.
    if (!states_.empty() || heap_.allocators.empty()) {
      for (const Range& range : heap_.Unclaimed(image_, modules_)) SearchMappings(range, mapped);
    }
    std::ranges::sort(stretches_, {}, &Range::start);
    for (const Stretch& stretch : stretches_) WalkStretch(stretch);
    if (mapped.in_use != 0) heap_.arenas.push_back(mapped);
    if (stretches_.empty()) return;
    heap_.allocators.emplace_back("glibc");
    heap_.Tidy();
    for (const GlibcArena& state : states_) {
      for (uint64_t bin = state.fast_bins.start; bin < state.fast_bins.end; bin += 8)
        DropList(memory_.Word(bin), 16, kSmallestChunk + 2 * (bin - state.fast_bins.start));
    }
    for (const Thread& thread : image_.threads) {
      const Range locals = modules_.ThreadLocalsAt(thread.thread_pointer);
      for (uint64_t at = locals.start; at < locals.end; at += 8) TryCache(memory_.Word(at));
    }
  }

 private:
  struct Stretch : Range {
    const GlibcArena* state = nullptr;
    Arena* arena = nullptr;  // Null for a block with a mapping of its own.
  };

  void AddStretch(const Stretch& stretch) {
    stretches_.push_back(stretch);
    const uint64_t start =
        stretch.state->is_main ? stretch.start : stretch.start / kPageBytes * kPageBytes;
    heap_.territory.push_back({{start, stretch.end}, Allocator::kGlibc});
  }

  // From 2.43 on, the size of a mapped chunk leaves out its header.
  void SearchMappings(Range range, Arena& mapped) {
    uint64_t at = 0;
    image_.ForEachFilledPart(range, [&](Range part) {
      for (at = std::max(at, RoundUp(part.start, kPageBytes)); at < part.end;) {
        const uint64_t size = memory_.Word(at + 8);
        uint64_t end = at;
        if (memory_.Word(at) <= 1 && (size + 16) % kPageBytes <= 18 && size % 16 == kIsMapped &&
            size < range.size() + 16) {
          end = at + RoundUp(size - kIsMapped, kPageBytes);
          if (end > range.end || end == at) end = at;
          if (end != at) {
            stretches_.push_back({{at, end}});
            heap_.territory.push_back({{at, end}, Allocator::kGlibcMapping});
            mapped.in_use += end - at;
          }
        } else if (scattered_.arena != nullptr && memory_.Word(at) == 0 &&
                   size % 16 == kPreviousIsUsed &&
                   (end = EndOfChain(at, range.end, *scattered_.state)) > at) {
          AddStretch({{at, end}, scattered_.state, scattered_.arena});
        }
        at = std::max(RoundUp(end, kPageBytes), at + kPageBytes);
      }
    });
  }

  // Zero unless there is a chunk of that arena's, which ends by `end`.
  uint64_t SizeAt(uint64_t chunk, uint64_t end, const GlibcArena& state) {
    const uint64_t word = chunks_.Word(chunk + 8);
    const uint64_t size = word & ~uint64_t{7};
    const uint64_t forbidden = 8 | kIsMapped | (state.is_main ? kIsOfOtherArena : 0);
    return (word & forbidden) == 0 && size <= end - chunk ? size : 0;
  }

  // Where the arena's top or the two empty chunks that close a stretch end. Zero if the chain
  // breaks, and `limit` once it has had `enough` links.
  uint64_t EndOfChain(uint64_t chunk, uint64_t limit, const GlibcArena& state,
                      uint64_t enough = UINT64_MAX) {
    for (; enough != 0 && steps_left_ != 0 && chunk + 16 <= limit; --enough, --steps_left_) {
      const uint64_t size = SizeAt(chunk, limit, state);
      if (chunk == state.top && size != 0) return chunk + size;
      if (size == 16 && chunk + 32 <= limit && chunks_.Word(chunk + 24) <= 16 + kPreviousIsUsed)
        return chunk + 32;
      if (size < kSmallestChunk) return 0;
      chunk += size;
    }
    return enough == 0 ? limit : 0;
  }

  void WalkStretch(const Stretch& stretch) {
    if (Arena counted; stretch.arena == nullptr)
      return heap_.Add({stretch.start + 16, stretch.end}, Allocator::kGlibcMapping, counted);
    const GlibcArena& state = *stretch.state;
    for (uint64_t chunk = stretch.start; chunk + kSmallestChunk <= stretch.end;) {
      const uint64_t size = SizeAt(chunk, stretch.end, state);
      const uint64_t next = chunk + size;
      if (chunk == state.top)  // malloc_trim leaves the tops of other arenas alone.
        return stretch.arena->AddFree(stretch.end - chunk, {chunk + kSmallestChunk, stretch.end},
                                      image_, state.is_main);
      if (size < kSmallestChunk || next + 16 > stretch.end) {
        if (size == 16 && stretch.end - chunk <= 48) return;
        chunk = Resume(stretch, chunk, /*is_gap=*/size == 16);
      } else if ((chunks_.Word(next + 8) & kPreviousIsUsed) == 0 && chunks_.Word(next) == size) {
        stretch.arena->AddFree(size, {chunk + 48, next}, image_);
        chunk = next;
      } else if ((chunks_.Word(next + 8) & kPreviousIsUsed) == 0 &&
                 SizeAt(next, stretch.end, state) >= kSmallestChunk) {
        chunk = Resume(stretch, chunk, /*is_gap=*/false);
      } else {
        heap_.Add({chunk + 16, next + 8}, Allocator::kGlibc, *stretch.arena);
        chunk = next;
      }
    }
  }

  // Finds the next sound chain. A gap is memory that the program got from sbrk itself.
  uint64_t Resume(const Stretch& stretch, uint64_t broken, bool is_gap) {
    constexpr uint64_t kConvincingLinks = 8;
    uint64_t found = stretch.end;
    image_.ForEachFilledPart({broken + 16, stretch.end}, [&](Range part) {
      for (uint64_t at = RoundUp(part.start, 16); at < part.end && found == stretch.end; at += 16) {
        if (SizeAt(at, stretch.end, *stretch.state) >= kSmallestChunk &&
            EndOfChain(at, stretch.end, *stretch.state, kConvincingLinks) != 0)
          found = at;
      }
    });
    if (is_gap && stretch.state->is_main) {
      SplitTerritory({broken + kSmallestChunk, found});
    } else {
      heap_.NoteFlaw(fmt::format(
          "glibc's heap was being changed or is corrupt at {:#x}, so blocks may be missing.",
          broken));
    }
    return ++resumptions_ < kMostResumptions ? found : stretch.end;
  }

  void SplitTerritory(Range gap) {
    const auto around = std::ranges::find_if(
        heap_.territory, [&](const Range& range) { return range.Contains(gap.start); });
    if (around == heap_.territory.end() || gap.end <= gap.start || gap.end > around->end) return;
    heap_.territory.push_back(
        {{gap.end, std::exchange(around->end, gap.start)}, Allocator::kGlibc});
  }

  // `size` is zero where a list has several.
  Range* ChunkOfSize(uint64_t block, uint64_t size) const {
    Range* found = heap_.BlockAt(block);
    return found != nullptr && found->size() != 0 && (size == 0 || found->size() + 8 == size)
               ? found
               : nullptr;
  }

  Arena* ArenaOf(uint64_t block) const {
    const auto after = std::ranges::upper_bound(stretches_, block, {}, &Range::start);
    return after != stretches_.begin() ? after[-1].arena : nullptr;
  }

  // From 2.32 on, a link is mixed with its own address.
  uint64_t LinkIn(uint64_t block, bool is_mixed) {
    return memory_.Word(block) ^ (is_mixed ? block >> 12U : 0);
  }

  // In a heap at a low address, a single link may make sense either way.
  bool IsSoundList(uint64_t link, uint64_t before, uint64_t size, bool is_mixed) {
    for (int left = 64; left != 0 && link != 0; --left, link = LinkIn(link + before, is_mixed)) {
      if (ChunkOfSize(link + before, size) == nullptr) return false;
    }
    return true;
  }

  // Links are `before` their blocks.
  void DropList(uint64_t link, uint64_t before, uint64_t size) {
    const bool is_mixed =
        IsSoundList(link, before, size, true) || !IsSoundList(link, before, size, false);
    while (link != 0) {
      Range* block = ChunkOfSize(link + before, size);
      if (block == nullptr)
        return heap_.NoteFlaw(
            "One of glibc's free lists is broken or has a cycle, so freed blocks may count as in "
            "use.");
      if (Arena* arena = ArenaOf(block->start)) {
        arena->in_use -= block->size() + 8;
        arena->cached += block->size() + 8;
      }
      block->end = block->start;
      link = LinkIn(block->start, is_mixed);
    }
  }

  // Only a thread-local variable without a name points to it.
  void TryCache(uint64_t address) {
    Range* cache = address % 16 == 0 && address != 0 ? heap_.BlockAt(address) : nullptr;
    for (const CacheLayout& layout : kCacheLayouts) {
      if (cache == nullptr ||
          cache->size() - (layout.counts_bytes + 8 * layout.bins) >= kSmallestChunk)
        continue;
      const auto size_of = [](uint64_t bin) {
        return bin < kSmallCacheBins ? kSmallestChunk + 16 * bin : 0;
      };
      const auto first_of = [&](uint64_t bin) {
        return memory_.Word(address + layout.counts_bytes + 8 * bin);
      };
      uint64_t strays = 0;
      uint64_t lists = 0;
      for (uint64_t bin = 0; bin < layout.bins; ++bin) {
        if (first_of(bin) != 0)
          ++(ChunkOfSize(first_of(bin), size_of(bin)) != nullptr ? lists : strays);
      }
      if (lists <= strays) continue;
      for (uint64_t bin = 0; bin < layout.bins; ++bin) DropList(first_of(bin), 0, size_of(bin));
      if (Arena* arena = ArenaOf(address); arena != nullptr && cache->size() != 0)
        arena->in_use -= cache->size() + 8;
      cache->end = cache->start;
    }
  }

  static constexpr int kMostResumptions = 10'000;

  const Image& image_;
  const Modules& modules_;
  Heap& heap_;
  Reader memory_ = Reader::Random(image_);
  Reader chunks_ = Reader::Sequential(image_);
  std::vector<GlibcArena> states_;
  std::vector<Stretch> stretches_;
  Stretch scattered_;
  int resumptions_ = 0;
  uint64_t steps_left_ = 2 * uint64_t{kMostBlocks};  // Of trial walks, which may repeat each other.
};

}  // namespace

void WalkGlibc(const Image& image, const Modules& modules, Heap& heap) {
  ChunkWalker(image, modules, heap).Walk();
}

}  // namespace dowse::snapshot
