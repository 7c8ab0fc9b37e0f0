// Tells which native frames are calls of the interpreter's evaluator.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "capture/stack_tree.h"
#include "collector/output/module_table.h"
#include "elf/exports.h"

namespace dowse::collector {

class Evaluators {
 public:
  Evaluators(const capture::StackTree& tree, const ModuleTable& modules)
      : tree_(tree), modules_(modules) {}

  // Their places among `frames`, which are innermost first. The interpreter has `expected`.
  std::vector<size_t> In(std::span<const capture::FrameId> frames, size_t expected);

  // For a new file.
  void StartOver();

 private:
  // Optimisers move rare code out of a function, and only unwind rules still tie it to that.
  enum class Likeness : uint8_t { kNotKnown, kNone, kRarePart, kSame };

  Likeness LikenessOf(capture::FrameId frame);
  Likeness Judge(const capture::StackTree::FrameRow& row);

  const capture::StackTree& tree_;
  const ModuleTable& modules_;
  absl::flat_hash_map<capture::ModuleId, std::optional<elf::Export>> functions_;
  std::vector<Likeness> by_frame_;
};

}  // namespace dowse::collector
