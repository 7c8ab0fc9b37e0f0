// The last stack that an agent walked for one ring. Each record gives only what has changed.
#pragma once

#include <vector>

#include "capture/stack_tree.h"
#include "collector/output/renumbering.h"
#include "collector/stacks/frame_numbers.h"
#include "collector/stacks/generated_code.h"
#include "wire/records.h"

namespace dowse::collector {

class WalkedStack {
 public:
  // `words` follow the record. False if they make no sense.
  bool Apply(wire::StackChange change, const void* words, FrameNumbers& frame_numbers,
             GeneratedCode& generated_code, capture::StackTree& tree);

  capture::StackId id() const { return path_.back(); }

  // Whether the innermost frame is one of the agent's, which are left out.
  bool ends_in_agent() const { return path_.size() > 1 && path_.end()[-2] == path_.back(); }

  // For a new file. The agent's later records build on this stack.
  void CarryOver(Renumbering& renumbering) {
    for (capture::StackId& stack : path_) stack = renumbering.Keep(stack);
  }

 private:
  std::vector<capture::StackId> path_{1};  // At each depth from zero.
};

}  // namespace dowse::collector
