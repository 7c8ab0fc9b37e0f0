// Recognises libstdc++'s maps, lists, hash tables and deques, by following their links.
//
// A container's nodes then belong to it alone, whatever iterators and links back there are.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "snapshot/graph/graph.h"
#include "snapshot/image/reader.h"

namespace dowse::snapshot {

// The words around a pointer, which is number zero. Those outside its node are zeros.
struct Surroundings {
  static constexpr size_t kMostBefore = 3;
  static constexpr size_t kMostAfter = 9;

  uint64_t operator[](int index) const { return at + index < words.size() ? words[at + index] : 0; }

  std::span<const uint64_t> words;
  size_t at;
  uint64_t address;
  Strength floor;  // No edge from here is stronger by itself.
  bool is_on_stack;
};

class Containers {
 public:
  Containers(const Image& image, Graph& graph) : graph_(graph), memory_(Reader::Random(image)) {}

  // For the graph's last edge, which is to a block's start.
  void Look(const Surroundings& words);

  // Marks the nodes of those that are real.
  void Check();

  // Sets the strengths. Returns the edges that belong with the one before them, sorted.
  std::vector<uint32_t> Apply();

 private:
  enum class Shape : uint8_t { kTree, kList, kHashTable, kDeque };

  // Of what may be a container.
  struct Header {
    uint64_t address : 48;  // Of its first pointer.
    Shape shape : 8;
    uint32_t node;
    uint32_t edge;
  };

  const Edge* LinkAt(uint32_t block, uint32_t word) const;
  bool Take(const Edge* link);
  bool FollowTree(const Header& header);
  bool FollowList(const Header& header);
  bool FollowHashTable(const Header& header);
  bool FollowDeque(const Header& header);
  void Relink(size_t first);
  void Accept(const Header& header);
  void TrustLastWords();

  Graph& graph_;
  Reader memory_;
  Column<Header> headers_;
  Column<uint32_t> links_;  // The edges to the nodes of the one that is being followed.
  std::vector<bool> is_link_;
  std::vector<uint32_t> joined_;
  std::array<KindId, 5> kinds_{};
};

}  // namespace dowse::snapshot
