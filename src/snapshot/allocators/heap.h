// The blocks that a process has in use, as its allocators' own structures tell them.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "snapshot/image/column.h"
#include "snapshot/image/image.h"
#include "snapshot/modules/module.h"

namespace dowse::snapshot {

inline constexpr uint32_t kMostBlocks = 500'000'000;

enum class Allocator : uint8_t { kGlibc, kJemalloc, kPython, kGlibcMapping };

struct Territory : Range {
  Allocator allocator{};
};

struct Arena {
  // `room` is the part that the allocator could give back, if it is of whole pages.
  void AddFree(uint64_t bytes, Range room, const Image& image, bool is_returnable = true);

  std::string name;
  uint64_t in_use = 0;
  uint64_t cached = 0;                      // Freed, but kept by a thread or in a fast bin.
  uint64_t free = 0;                        // The rest of what is freed, as far as it is resident.
  uint64_t returnable = 0;                  // Of that.
  std::array<uint64_t, 64> free_by_size{};  // By the bits in a piece's size.
};

struct Heap {
  void Add(Range block, Allocator allocator, Arena& arena);
  void NoteFlaw(std::string sentence);

  // These two need the blocks sorted. A block that is dropped is empty until the next `Tidy`.
  Range* BlockAt(uint64_t start) const;
  Range* BlockAround(uint64_t address) const;
  void Tidy();

  std::vector<Range> Unclaimed(const Image& image, const Modules& modules) const;

  Column<Range> blocks;              // What the program may use of each.
  std::vector<Territory> territory;  // All that the allocators have, with their own records.
  std::deque<Arena> arenas;
  std::vector<std::string> allocators;  // Those that were read, by name,
  std::string other_allocator;          // and one that cannot be.
  std::vector<std::string> flaws;
};

// With what the allocator adds to each block.
constexpr uint64_t FullSizeOf(uint64_t usable, Allocator allocator) {
  return usable + (allocator == Allocator::kGlibc          ? 8
                   : allocator == Allocator::kGlibcMapping ? 16
                                                           : 0);
}

// The least that a program can have asked for to get such a block, and the usual least.
uint64_t LeastRequestFor(uint64_t usable, Allocator allocator);
uint64_t UsualRequestFor(uint64_t usable, Allocator allocator);

// Each adds the blocks of one allocator, and does nothing if the process does not use it.
void WalkJemalloc(const Image& image, const Modules& modules, Heap& heap);
void WalkGlibc(const Image& image, const Modules& modules, Heap& heap);
void WalkPythonPools(const Image& image, const Modules& modules, Heap& heap);

// These two are quick, and need not have the process stand still.
bool MayHaveJemalloc(const Image& image, const Modules& modules);
bool HasKnownAllocator(const Image& image, const Modules& modules);

// Sorted, like its territory.
Heap ReadHeap(const Image& image, const Modules& modules);

}  // namespace dowse::snapshot
