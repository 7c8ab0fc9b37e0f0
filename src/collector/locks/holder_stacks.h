// Finds the stack that took a lock, from the stack that released it.
//
// A whole stack at each acquisition would cost too much, so the agent keeps only the top. Its
// frames take the place of those that the release has at the same addresses:
//
//     acquisition   Mutex::Lock, Checkpoint:12
//     release       Mutex::Unlock, Run:40, main      Checkpoint has ended in a jump
//     holder        Mutex::Lock, Checkpoint:12, Run:40, main
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collector/stacks/address_space.h"
#include "collector/stacks/stack_builder.h"
#include "wire/lock_records.h"

namespace dowse::collector {

class HolderStacks {
 public:
  HolderStacks(const AddressSpace& modules, StackBuilder& builder, capture::StackTree& tree)
      : modules_(modules), builder_(builder), tree_(tree) {}

  // It is the release's own if the two do not meet.
  capture::StackId Of(const wire::LockReleaseRecord& record, capture::StackId released);

 private:
  struct Call {
    capture::FrameId frame;
    uint64_t callers_sp;
  };

  std::vector<Call> CallsIn(const wire::ShallowStack& stack);

  const AddressSpace& modules_;
  StackBuilder& builder_;
  capture::StackTree& tree_;
  std::vector<std::byte> padded_;
};

}  // namespace dowse::collector
