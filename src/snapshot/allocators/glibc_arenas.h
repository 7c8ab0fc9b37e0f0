// Finds glibc's arenas without symbols, and the stretches of memory that each cuts into chunks.
#pragma once

#include <cstdint>
#include <vector>

#include "snapshot/allocators/heap.h"
#include "snapshot/image/reader.h"

namespace dowse::snapshot {

struct GlibcArena {
  Range state;
  Range fast_bins;  // Empty from glibc 2.43 on.
  uint64_t top = 0;
  bool is_main = false;
  bool is_scattered = false;  // It is the main one, and has had to map memory.
  std::vector<Range> heaps;   // Each from its first chunk.
};

// The main one first. There are several of those if libc is loaded twice.
std::vector<GlibcArena> FindGlibcArenas(const Image& image, const Modules& modules, Heap& heap);

}  // namespace dowse::snapshot
