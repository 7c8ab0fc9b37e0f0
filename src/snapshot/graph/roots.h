// The memory outside the heap that can hold blocks, and the variables in it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "snapshot/graph/graph.h"
#include "unwind/machine.h"

namespace dowse::snapshot {

struct Area {
  Range range;                  // Small enough for an edge to tell each place in it.
  std::vector<uint64_t> words;  // In place of a range, for registers.
  Root::Place place = Root::Place::kElsewhere;
  Strength floor = Strength::kOwning;
  const char* name = "";  // Of what has no other.
  Module* module = nullptr;
  const Thread* thread = nullptr;
  uint64_t locals_start = 0;  // Of that module's thread-local variables.

  // For a frame.
  uint64_t pc = 0;
  uint64_t frame_address = 0;
  unwind::Registers registers;
};

// A thread's frames come outermost first.
std::vector<Area> FindAreas(const Image& image, const Modules& modules, const Heap& heap);

// Replaces the graph's last nodes, one for each area, with one for each variable.
void CutIntoRoots(std::span<const Area> areas, std::span<const uint32_t> joined_edges,
                  Graph& graph);

}  // namespace dowse::snapshot
