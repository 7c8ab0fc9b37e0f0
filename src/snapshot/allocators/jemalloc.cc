// jemalloc 5.3, found without symbols.
//
// Its records lie in "base" blocks, which describe themselves. Among them are the leaves of a radix
// tree, whose root is a global. A leaf has a word for each page of a gigabyte, which points to the
// record of that page's extent. An extent is one large block, or a slab of equal small ones.
#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "snapshot/allocators/heap.h"
#include "snapshot/image/reader.h"

namespace dowse::snapshot {
namespace {

constexpr uint64_t kBaseAlignment = 2 << 20;
constexpr uint64_t kLeafPages = 1 << 18;
constexpr uint64_t kRecordMask = (kHighestAddress - 1) & ~uint64_t{127};
constexpr uint64_t kBitmapOffset = 64;
constexpr uint64_t kMostRegions = 512;

struct Extent {
  enum State : uint8_t { kActive, kDirty, kMuzzy, kRetained };

  uint64_t page() const { return address / kPageBytes * kPageBytes; }
  unsigned arena() const { return bits & 0xfffU; }
  bool is_slab() const { return (bits >> 12U & 1U) != 0; }
  State state() const { return static_cast<State>(bits >> 17U & 7U); }
  unsigned size_class() const { return bits >> 20U & 0xffU; }

  uint64_t record;
  uint64_t bits;
  uint64_t address;  // A large block starts at a random place in its first page.
  uint64_t bytes;
};

// There are four classes for each doubling, but none closer than the quantum. Builds differ in
// that.
using SizeClasses = std::array<uint64_t, 256>;
SizeClasses ClassesFor(uint64_t quantum) {
  SizeClasses sizes{8, 16};
  for (size_t i = 2; i < sizes.size() && sizes[i - 1] < kHighestAddress; ++i)
    sizes[i] = sizes[i - 1] + std::max(quantum, std::bit_floor(sizes[i - 1]) / 4);
  return sizes;
}

// A slab is the fewest pages that its regions fill. A large block may have a page more.
bool Fits(const Extent& extent, const SizeClasses& sizes) {
  const uint64_t size = sizes.at(extent.size_class());
  if (size == 0) return false;
  if (!extent.is_slab())
    return extent.address + size <= extent.page() + extent.bytes &&
           extent.bytes - size <= kPageBytes;
  return extent.bytes % size == 0 && extent.bytes / size <= kMostRegions &&
         extent.address == extent.page();
}

class ExtentWalker {
 public:
  ExtentWalker(const Image& image, const Modules& modules, Heap& heap)
      : image_(image), modules_(modules), heap_(heap) {}

  bool FindBases() {
    for (const Range& range : heap_.Unclaimed(image_, modules_)) FindBasesIn(range);
    return !bases_.empty();
  }

  void Walk() {
    if (!FindBases()) return;
    for (const auto& module : modules_.all()) {
      for (const Range& data : module->data) {
        if (data.size() >= 8 * kLeafPages)
          image_.ForEachFilledPart(data, [this](Range part) { FindLeaves(part); });
      }
    }
    std::ranges::sort(extents_, {}, &Extent::address);
    const auto votes = [this](const SizeClasses& sizes) {
      return std::ranges::count_if(extents_, [&](const Extent& extent) {
        return extent.state() == Extent::kActive && Fits(extent, sizes);
      });
    };
    sizes_ = ClassesFor(votes(ClassesFor(8)) > votes(ClassesFor(16)) ? 8 : 16);
    const auto active = std::ranges::count(extents_, Extent::kActive, &Extent::state);
    if (2 * votes(sizes_) <= active) return;
    heap_.allocators.emplace_back("jemalloc");
    for (const Range& base : bases_) heap_.territory.push_back({base, Allocator::kJemalloc});
    for (const Extent& extent : extents_) Add(extent);
    heap_.Tidy();
    for (const Thread& thread : image_.threads)
      FindCaches(modules_.ThreadLocalsAt(thread.thread_pointer));
  }

 private:
  // Each starts with its size, the next one, and a record of the part that is still unused.
  void FindBasesIn(Range range) {
    image_.ForEachFilledPart(range, [&](Range part) {
      for (uint64_t at = RoundUp(part.start, kBaseAlignment); at < part.end; at += kBaseAlignment) {
        const uint64_t size = memory_.Word(at);
        if (size != 0 && size % kBaseAlignment == 0 && size <= range.end - at && !IsInBase(at) &&
            memory_.Word(at + 24) + memory_.Word(at + 32) == at + size)
          bases_.push_back({at, at + size});
      }
    });
  }

  bool IsInBase(uint64_t address) const {
    const auto found = std::ranges::upper_bound(bases_, address, {}, &Range::end);
    return found != bases_.end() && found->Contains(address);
  }

  void FindLeaves(Range data) {
    for (uint64_t at = data.start; at < data.end; at += 8) {
      const uint64_t leaf = memory_.Word(at);
      if (leaf % 64 == 0 && IsInBase(leaf) && IsInBase(leaf + 8 * kLeafPages - 1) &&
          tried_leaves_.insert(leaf).second)
        ReadLeaf(leaf);
    }
  }

  void ReadLeaf(uint64_t leaf) {
    constexpr size_t kMostStrays = 16;
    Reader entries = Reader::Sequential(image_);
    const size_t known = extents_.size();
    size_t strays = 0;
    const auto is_leaf = [&] { return strays <= kMostStrays + (extents_.size() - known) / 2; };
    Extent last{};
    image_.ForEachFilledPart({leaf, leaf + 8 * kLeafPages}, [&](Range part) {
      for (uint64_t at = part.start; at < part.end && is_leaf(); at += 8) {
        const uint64_t record = entries.Word(at) & kRecordMask;
        if (record == 0 || record == last.record) continue;
        const Extent extent{record, memory_.Word(record), memory_.Word(record + 8),
                            memory_.Word(record + 16) / kPageBytes * kPageBytes};
        if (!IsInBase(record) || !image_.IsMapped({extent.page(), extent.page() + extent.bytes})) {
          ++strays;
        } else if (extent.address / kPageBytes % kLeafPages == (at - leaf) / 8) {
          extents_.push_back(last = extent);
        }
      }
    });
    // Other globals point into the base blocks too.
    if (!is_leaf() || strays > extents_.size() - known) extents_.resize(known);
  }

  Arena& ArenaOf(const Extent& extent) {
    Arena*& arena = arenas_[extent.arena()];
    if (arena == nullptr)
      arena = &heap_.arenas.emplace_back(Arena{fmt::format("jemalloc {}", extent.arena())});
    return *arena;
  }

  void Add(const Extent& extent) {
    const Range range{extent.page(), extent.page() + extent.bytes};
    if (range.start < walked_until_) return;
    walked_until_ = range.end;
    if (heap_.territory.back().end != range.start)
      heap_.territory.push_back({range, Allocator::kJemalloc});
    heap_.territory.back().end = range.end;
    Arena& arena = ArenaOf(extent);
    if (extent.state() != Extent::kActive) return arena.AddFree(range.size(), range, image_);
    const uint64_t size = sizes_.at(extent.size_class());
    if (!Fits(extent, sizes_))
      return heap_.NoteFlaw(
          "One of jemalloc's extents was being changed or is corrupt, so blocks may be missing.");
    if (!extent.is_slab())
      return heap_.Add({extent.address, extent.address + size}, Allocator::kJemalloc, arena);
    // The end of a new slab has never been touched.
    uint64_t used_until = range.start;
    uint64_t holes = 0;
    for (uint64_t i = 0; i < extent.bytes / size; ++i) {
      if ((memory_.Word(extent.record + kBitmapOffset + i / 64 * 8) >> i % 64 & 1U) != 0) continue;
      holes += range.start + i * size - used_until;
      used_until = range.start + (i + 1) * size;
      heap_.Add({used_until - size, used_until}, Allocator::kJemalloc, arena);
    }
    const Range end_pages{RoundUp(used_until, kPageBytes), range.end};
    holes += end_pages.start - used_until +
             (end_pages.size() != 0 ? image_.ResidentBytesIn(end_pages) : 0);
    arena.free += holes;
    arena.free_by_size.at(std::bit_width(size)) += holes;
  }

  // A cache has a bin of three words for each class: the top of its stack, a count, and the low
  // bits of three more addresses. The stacks lie side by side in one block.
  void FindCaches(Range locals) {
    constexpr uint64_t kBinBytes = 24;
    constexpr uint64_t kFewestBins = 24;
    const auto full_of = [this](uint64_t bin) {
      return static_cast<uint16_t>(memory_.Word(bin + 16) >> 16U);
    };
    const auto empty_of = [this](uint64_t bin) {
      return static_cast<uint16_t>(memory_.Word(bin + 16) >> 32U);
    };
    for (uint64_t first = locals.start; first < locals.end; first += 8) {
      Range* stacks = memory_.Word(first) != 0 ? heap_.BlockAround(memory_.Word(first)) : nullptr;
      if (stacks == nullptr) continue;
      uint64_t end = first + kBinBytes;
      while (end < locals.end && full_of(end) == empty_of(end - kBinBytes) &&
             memory_.Word(end) - stacks->start <= stacks->size())
        end += kBinBytes;
      if (end - first < kFewestBins * kBinBytes) continue;
      for (; first < end; first += kBinBytes) {
        const uint64_t top = memory_.Word(first);
        const uint64_t bottom =
            std::min(stacks->end, top + static_cast<uint16_t>(empty_of(first) - top));
        for (uint64_t at = top; at < bottom; at += 8)
          Drop(heap_.BlockAt(memory_.Word(at)), &Arena::cached);
      }
      Drop(stacks, nullptr);
    }
  }

  void Drop(Range* block, uint64_t Arena::*instead) {
    if (block == nullptr) return;
    Arena& arena =
        ArenaOf(std::ranges::upper_bound(extents_, block->start, {}, &Extent::address)[-1]);
    arena.in_use -= block->size();
    if (instead != nullptr) arena.*instead += block->size();
    block->end = block->start;
  }

  const Image& image_;
  const Modules& modules_;
  Heap& heap_;
  Reader memory_ = Reader::Random(image_);
  std::vector<Range> bases_;
  std::set<uint64_t> tried_leaves_;
  std::vector<Extent> extents_;
  SizeClasses sizes_{};
  std::map<unsigned, Arena*> arenas_;
  uint64_t walked_until_ = 0;
};

}  // namespace

bool MayHaveJemalloc(const Image& image, const Modules& modules) {
  Heap unused;
  return ExtentWalker(image, modules, unused).FindBases();
}

void WalkJemalloc(const Image& image, const Modules& modules, Heap& heap) {
  ExtentWalker(image, modules, heap).Walk();
}

}  // namespace dowse::snapshot
