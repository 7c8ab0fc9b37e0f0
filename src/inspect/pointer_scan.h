// Reads a frozen process once, in the order of addresses, and notes every pointer to a known block.
//
// A pointer is any aligned word whose low 48 bits fall inside a block. One inside a block is an
// edge from that block. One anywhere else is a root, except in memory that is dead: below a stack
// pointer, in dowse's own pages, and between the blocks of the heap.
#pragma once

#include <cstdint>
#include <span>

#include "base/status.h"
#include "inspect/freeze.h"
#include "inspect/layout.h"
#include "inspect/pointer_graph.h"

namespace dowse::inspect {

struct ScanInputs {
  std::span<const Range> blocks;  // Sorted.
  std::span<const FrozenThread> threads;

  // If not, there are unknown blocks between them, and only what is plainly free is dead.
  bool knows_every_block = false;
  bool uses_glibc_malloc = false;
};

struct ScanResult {
  PointerGraph graph;
  uint64_t scanned_bytes = 0;
};

// The kernel keeps these words for the program, often as its only pointer to a connection.
std::vector<uint64_t> EpollDataOf(pid_t tid);

Result<ScanResult> ScanForPointers(const Target& target, const Layout& layout,
                                   const ScanInputs& inputs);

}  // namespace dowse::inspect
