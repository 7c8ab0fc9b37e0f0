// What each part of a process's address space is for.
//
// The kernel joins neighbouring anonymous mappings into one region, so a region is cut into pieces:
// first by what the hooks have seen, then by what can be recognised in the memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "inspect/target.h"
#include "process/mappings.h"

namespace dowse::inspect {

enum class Purpose : uint8_t {
  kUnknown,
  kOwnMapping,
  kStack,
  kFile,
  kStaticData,
  kDowse,

  kAllocator,
  kPools,  // An interpreter's, which knows by itself what is lost in them.
  kArena,
  kMainHeap,
  kAroundBlocks,  // Unknown, but for the blocks in it.
};
constexpr bool IsHeap(Purpose purpose) { return purpose >= Purpose::kAllocator; }

struct Piece : Range {
  Purpose purpose{};
  uint64_t tag = 0;  // The caller's, for what it knew. For a thread's stack, the descriptor.
};

struct Area {
  process::MeasuredRegion region;
  std::vector<Piece> pieces;
};

struct Layout {
  std::vector<Area> areas;  // Those that hold anything, in the order of addresses.
  bool has_ring = false;    // If not, the process has ended or runs another program.
};

struct KnownMemory {
  std::vector<Piece> pieces;        // Sorted, and apart.
  std::vector<uint64_t> landmarks;  // Sorted addresses of blocks, with all large ones among them.
  uint64_t ring_inode = 0;
};

bool BelongsToDowse(const process::MeasuredRegion& region);

Layout ReadLayout(const Target& target, const KnownMemory& known);

}  // namespace dowse::inspect
