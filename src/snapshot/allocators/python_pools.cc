// CPython keeps its small objects in pools of equal blocks, each with a header that checks itself.
#include <algorithm>
#include <bit>
#include <bitset>

#include "snapshot/allocators/heap.h"
#include "snapshot/image/reader.h"

namespace dowse::snapshot {
namespace {

constexpr uint64_t kPoolHeaderBytes = 48;
constexpr uint64_t kSmallestPool = 4 << 10;  // Before 3.10.
constexpr uint64_t kLargestPool = 16 << 10;

// Returns its size, or zero if there is none.
uint64_t WalkPool(uint64_t pool, uint64_t end, Reader& memory, Heap& heap, Arena& arena) {
  const uint64_t size = (uint64_t{memory.HalfWord(pool + 36)} + 1) * 16;
  const uint64_t untouched = memory.HalfWord(pool + 40);
  const uint64_t bytes = memory.HalfWord(pool + 44) + size;
  if (size > 512 || (bytes != kSmallestPool && bytes != kLargestPool) || pool % bytes != 0 ||
      bytes > end - pool || untouched <= kPoolHeaderBytes || untouched > bytes ||
      (untouched - kPoolHeaderBytes) % size != 0)
    return 0;
  std::bitset<kLargestPool / 16> is_free;
  for (uint64_t block = memory.Word(pool + 8); block != 0; block = memory.Word(block)) {
    if (block - pool >= untouched || is_free[(block - pool) / 16]) {
      heap.NoteFlaw("One of Python's free lists is broken, so freed objects may count as in use.");
      break;
    }
    is_free[(block - pool) / 16] = true;
  }
  for (uint64_t at = kPoolHeaderBytes; at < untouched; at += size) {
    if (!is_free[at / 16]) heap.Add({pool + at, pool + at + size}, Allocator::kPython, arena);
  }
  arena.free += is_free.count() * size;
  arena.free_by_size.at(std::bit_width(size)) += is_free.count() * size;
  return bytes;
}

}  // namespace

void WalkPythonPools(const Image& image, const Modules& modules, Heap& heap) {
  if (FindPython(modules) == nullptr) return;
  Reader memory = Reader::Sequential(image);
  Arena arena{"Python's pools"};
  for (const Range& range : heap.Unclaimed(image, modules)) {
    uint64_t at = 0;
    image.ForEachFilledPart(range, [&](Range part) {
      for (at = std::max(at, RoundUp(part.start, kSmallestPool)); at < part.end;) {
        const uint64_t bytes = WalkPool(at, range.end, memory, heap, arena);
        if (bytes != 0 && (heap.territory.empty() || heap.territory.back().end != at ||
                           heap.territory.back().allocator != Allocator::kPython))
          heap.territory.push_back({{at, at}, Allocator::kPython});
        if (bytes != 0) heap.territory.back().end += bytes;
        at += std::max(bytes, kSmallestPool);
      }
    });
  }
  if (arena.in_use == 0) return;
  heap.arenas.push_back(arena);
  heap.allocators.emplace_back("Python");
}

}  // namespace dowse::snapshot
