// The dominator tree, with all blocks of one type in one place merged.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "snapshot/graph/graph.h"

namespace dowse::snapshot {

struct HolderTree {
  struct Label {
    enum class Sort : uint8_t { kRoot, kField, kType };

    std::string name;
    Sort sort = Sort::kType;
    std::string library;  // These two are for a root, if it has them.
    pid_t tid = 0;
  };

  struct Branch {
    uint32_t parent = 0;  // Always a lower one.
    uint32_t label = 0;
    uint64_t bytes = 0;  // Without its children's.
    uint64_t blocks = 0;
  };

  // The root that a branch hangs from, or its field if it has one.
  const std::string& HolderOf(uint32_t branch) const;

  std::vector<Label> labels{1};
  std::vector<Branch> branches{1};  // Zero is the top.
  std::vector<uint32_t> probed;     // The branch of each address that was asked for, or zero.
};

// The graph's edges must have been chosen. It is used up, along with its heap's blocks.
HolderTree FindHolders(Graph& graph, std::span<const uint64_t> probes);

}  // namespace dowse::snapshot
