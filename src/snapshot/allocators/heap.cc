#include "snapshot/allocators/heap.h"

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "elf/runtime.h"
#include "snapshot/allocators/glibc_arenas.h"

namespace dowse::snapshot {
namespace {

std::string OtherAllocatorIn(const Modules& modules, const Heap& heap) {
  const bool has_jemalloc = std::ranges::count(heap.allocators, "jemalloc") != 0;
  for (const auto& module : modules.all()) {
    const std::string_view name = BaseName(module->path());
    for (const char* other :
         {"tcmalloc", "mimalloc", "tbbmalloc", "snmalloc", "scudo", "hoard", "musl", "libasan"}) {
      if (name.find(other) != std::string_view::npos) return std::string(name);
    }
    if (name.starts_with("libjemalloc") && !has_jemalloc) return "a jemalloc other than 5.3";
    if (!module->is_executable || module->binary() == nullptr || has_jemalloc) continue;
    const elf::Runtime runtime = elf::DetectRuntime(*module->binary());
    if (runtime == elf::Runtime::kGo) return "Go's allocator";
    if (runtime == elf::Runtime::kBuiltInAllocator || module->AddressOf("malloc") != 0)
      return "an allocator that is built into it";
  }
  return "";
}

}  // namespace

void Arena::AddFree(uint64_t bytes, Range room, const Image& image, bool is_returnable) {
  const Range pages{RoundUp(room.start, kPageBytes), room.end / kPageBytes * kPageBytes};
  const uint64_t resident = pages.start < pages.end ? image.ResidentBytesIn(pages) : 0;
  const uint64_t kept = pages.start < pages.end ? bytes - (pages.size() - resident) : bytes;
  free += kept;
  free_by_size.at(std::bit_width(bytes)) += kept;
  if (is_returnable) returnable += resident;
}

void Heap::Add(Range block, Allocator allocator, Arena& arena) {
  if (blocks.size() == kMostBlocks)
    return NoteFlaw("It has over 500 million blocks, and the rest are left out.");
  blocks.push_back(block);
  arena.in_use += FullSizeOf(block.size(), allocator);
}

void Heap::NoteFlaw(std::string sentence) {
  constexpr size_t kMostFlaws = 4;
  if (flaws.size() < kMostFlaws && std::ranges::count(flaws, sentence) == 0)
    flaws.push_back(std::move(sentence));
}

Range* Heap::BlockAt(uint64_t start) const {
  Range* found = std::ranges::lower_bound(blocks, start, {}, &Range::start);
  return found != blocks.end() && found->start == start ? found : nullptr;
}

Range* Heap::BlockAround(uint64_t address) const {
  Range* after = std::ranges::upper_bound(blocks, address, {}, &Range::start);
  return after != blocks.begin() && after[-1].Contains(address) ? after - 1 : nullptr;
}

void Heap::Tidy() {
  if (!std::ranges::is_sorted(blocks, {}, &Range::start))
    std::ranges::sort(blocks, {}, &Range::start);
  std::ranges::sort(territory, {}, &Range::start);
  uint64_t end = 0;
  size_t count = 0;
  for (const Range block : blocks) {
    if (block.size() == 0 || block.start < end) continue;
    blocks[count++] = block;
    end = block.end;
  }
  blocks.Truncate(count);
}

std::vector<Range> Heap::Unclaimed(const Image& image, const Modules& modules) const {
  std::vector<Range> taken(territory.begin(), territory.end());
  for (const auto& module : modules.all()) {
    for (const Range& segment : module->loaded_segments)
      taken.push_back({segment.start, RoundUp(segment.end, kPageBytes)});
  }
  return Without(image.AnonymousMemory(), std::move(taken));
}

uint64_t UsualRequestFor(uint64_t usable, Allocator allocator) {
  uint64_t step = 16;
  if (allocator == Allocator::kGlibcMapping) step = kPageBytes + 16;
  if (allocator == Allocator::kJemalloc) step = std::max(step, std::bit_floor(usable - 1) / 4);
  return usable - std::min(usable, step) + 1;
}

// glibc does not split off a rest of 16 bytes.
uint64_t LeastRequestFor(uint64_t usable, Allocator allocator) {
  const uint64_t usual = UsualRequestFor(usable, allocator);
  return allocator == Allocator::kGlibc ? (usable <= 40 ? 1 : usual - 16) : usual;
}

bool HasKnownAllocator(const Image& image, const Modules& modules) {
  Heap unused;
  return !FindGlibcArenas(image, modules, unused).empty() || MayHaveJemalloc(image, modules);
}

Heap ReadHeap(const Image& image, const Modules& modules) {
  Heap heap;
  for (const auto walk : {WalkJemalloc, WalkGlibc, WalkPythonPools}) {
    walk(image, modules, heap);
    heap.Tidy();
  }
  heap.other_allocator = OtherAllocatorIn(modules, heap);
  return heap;
}

}  // namespace dowse::snapshot
