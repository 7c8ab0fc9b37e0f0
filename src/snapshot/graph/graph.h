// What points to what. The nodes are the heap's blocks, in their order, and then the roots.
//
// Any word may look like a pointer, and one false edge would lift all that hangs from its target to
// the top. So each edge has a strength, and a weak one counts only if there is no stronger way.
#pragma once

#include <elfutils/libdw.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "snapshot/allocators/heap.h"

namespace dowse::snapshot {

enum class Strength : uint8_t {
  kOwning,      // To a block's start, from the heap or a global.
  kLocalOwner,  // From a container on a stack.
  kPastHeader,  // To just after the start.
  kUnsure,      // To further inside, or from where the program's part of a block may have ended.
  kPassing,     // From a stack, a register or an unknown mapping.
  kBorrowed,    // A link back, an iterator, or a word that is probably no pointer.
  kStale,       // In spare capacity.
  kNone,
};

struct Edge {
  static constexpr uint32_t kWordMask = (1U << 24U) - 1;
  static constexpr uint32_t kFar = 255;

  Strength strength() const { return static_cast<Strength>(level); }
  void Set(Strength strength) { level = static_cast<uint32_t>(strength); }
  void Weaken(Strength to) { Set(std::max(strength(), to)); }

  // As far as the target tells.
  Strength StrengthByOffset() const {
    constexpr uint32_t kLargestHeader = 32;
    if (offset == 0) return Strength::kOwning;
    return offset <= kLargestHeader ? Strength::kPastHeader : Strength::kUnsure;
  }

  uint32_t target : 29;
  uint32_t level : 3;
  uint32_t word : 24;   // Its place in the source. Once types are known, the name of its field.
  uint32_t offset : 8;  // Into the target, up to kFar.
};

using KindId = uint16_t;  // Zero is a block of which only the size is known.

struct Kind {
  std::string name;
  bool is_container = false;
  bool is_shared_count = false;  // Of std::shared_ptr.
  bool is_python = false;
  uint8_t object_offset = 0;
  std::string class_name;    // By its vtable,
  Module* module = nullptr;  // which is in this.
};

struct Marks {
  Allocator allocator : 2;
  bool is_node : 1;   // Of a container whose links have been checked.
  bool is_inner : 1;  // A link from another of its container's blocks leads to it.
  bool is_typed : 1;
};

struct Root {
  enum class Place : uint8_t { kGlobal, kThreadLocal, kStack, kElsewhere };

  std::string name;
  Place place = Place::kElsewhere;
  Module* module = nullptr;
  const Thread* thread = nullptr;
  uint64_t base = 0;     // The address from which its edges' places count.
  uint64_t address = 0;  // Of the variable.
  std::optional<Dwarf_Die> type;
};

struct Graph {
  explicit Graph(Heap& heap) : blocks(heap.blocks), block_count(heap.blocks.size()) {}

  uint32_t node_count() const { return first_edges.size() - 1; }
  std::span<Edge> EdgesOf(uint32_t node) const {
    return {edges.begin() + first_edges[node], edges.begin() + first_edges[node + 1]};
  }

  // Gives each with its place in bytes. Where the places wrap round, there are edges of no
  // strength.
  template <typename Visit>
  void ForEachEdge(uint32_t node, Visit visit) const {
    uint64_t word = 0;
    for (Edge& edge : EdgesOf(node)) {
      word += (edge.word - word) & Edge::kWordMask;
      if (edge.strength() != Strength::kNone) visit(edge, 8 * word);
    }
  }

  // Whether a request of this size can have given the block.
  bool Fits(uint32_t block, uint64_t bytes) const {
    return bytes <= blocks[block].size() &&
           bytes >= LeastRequestFor(blocks[block].size(), marks[block].allocator);
  }

  // Zero once there are too many.
  KindId AddKind(Kind kind) {
    if (kind_table.size() > UINT16_MAX) return 0;
    kind_table.push_back(std::move(kind));
    return kind_table.size() - 1;
  }

  Column<Range>& blocks;
  uint32_t block_count;
  Column<Marks> marks{block_count};
  Column<KindId> kinds{block_count};
  Column<uint32_t> first_edges{1};  // With one more for the end.
  Column<Edge> edges;
  std::deque<Root> roots;
  std::deque<Kind> kind_table{Kind{}};
  std::vector<std::string> field_names{""};
  uint64_t untouched_bytes = 0;  // Of large blocks.
  uint64_t unread_bytes = 0;
};

Graph BuildGraph(const Image& image, const Modules& modules, Heap& heap);

}  // namespace dowse::snapshot
