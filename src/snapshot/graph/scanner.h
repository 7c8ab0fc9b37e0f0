// Reads the blocks and then the roots' memory, once and in order, and makes the graph's edges.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "inspect/block_index.h"
#include "snapshot/graph/classes.h"
#include "snapshot/graph/roots.h"
#include "snapshot/graph/shapes.h"

namespace dowse::snapshot {

class Scanner {
 public:
  Scanner(const Image& image, Graph& graph, Shapes& shapes, Classes& classes)
      : image_(image), graph_(graph), shapes_(shapes), classes_(classes) {}

  // Each adds nodes to the graph.
  void ScanBlocks();
  void ScanArea(const Area& area);

 private:
  // The node that is being read.
  struct Source {
    Range range;
    Strength floor = Strength::kOwning;
    bool has_shapes = true;
    bool is_on_stack = false;
    uint64_t tail = UINT64_MAX;  // These two are addresses.
    uint64_t text_end = UINT64_MAX;
    Range weakened;  // By the last shape,
    Strength weakened_to = Strength::kOwning;
    uint64_t last_word = 0;
  };

  void ScanSmallBlocks(uint32_t first, uint32_t end);
  uint64_t ScanInParts(Range range, bool is_block);
  void Fetch(Range range);
  void FindPointers(Range range);
  void LookUpPointers();
  void BeginBlock(uint32_t block);
  void NoteFirstWords(uint32_t block);
  void AddEdgesBefore(uint64_t end);
  void AddEdge(uint64_t address, uint32_t target);
  void EndNode();
  std::span<const uint64_t> WordsIn(Range range) const;

  const Image& image_;
  Graph& graph_;
  Shapes& shapes_;
  Classes& classes_;
  inspect::BlockIndex index_{{graph_.blocks.begin(), graph_.blocks.end()}};
  Range fetched_;
  std::vector<uint64_t> buffer_;
  std::vector<uint64_t> places_;   // The addresses of what may be pointers,
  std::vector<uint64_t> targets_;  // and their values, and then their blocks.
  size_t next_place_ = 0;
  Source source_;
};

}  // namespace dowse::snapshot
