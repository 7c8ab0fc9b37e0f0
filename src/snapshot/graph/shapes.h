// Recognises strings, vectors and other buffers by the words beside the pointers to them.
//
// That tells which part of a buffer is spare. The names end in a question mark, since other code
// may use the same shapes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "snapshot/graph/containers.h"
#include "snapshot/graph/graph.h"

namespace dowse::snapshot {

class Shapes {
 public:
  Shapes(const Image& image, Graph& graph);

  // Call it with the first bytes of each block. Returns how many are text, or zero.
  size_t NoteText(uint32_t block, std::span<const std::byte> bytes);

  // Call it for each pointer to a block's start. It may change the edge, which is the graph's last.
  // Returns what that says of the words after it.
  struct Aftermath {
    unsigned first = 0;
    unsigned last = 0;
    Strength strength = Strength::kOwning;  // At most.
  };
  Aftermath Look(const Surroundings& words);

  // A short std::string points to its own last two words, which are partly left over.
  static bool IsInShortString(const Surroundings& words) {
    return (words[-2] == words.address && words[-1] <= kShortString) ||
           (words[-3] == words.address - 8 && words[-2] <= kShortString);
  }

  // Call it once all edges are known. Returns those that belong with the edge before them, sorted.
  std::vector<uint32_t> Settle();

 private:
  static constexpr uint64_t kShortString = 15;

  // Only this many of a block's bytes are in use.
  struct Limit {
    uint32_t block;
    uint32_t words;
    Strength beyond;
  };

  Strength LookForVector(const Surroundings& words, Edge& edge);
  void LookForCounts(uint32_t block, uint64_t one, uint64_t other);
  void ApplyLimits();

  Graph& graph_;
  Containers containers_;
  Column<Limit> limits_;
  Column<uint8_t> text_lengths_;     // These two are hashes: of where the first zero byte is,
  Column<uint8_t> claimed_lengths_;  // and of where a string says that it is.
};

}  // namespace dowse::snapshot
