// Gives ids to the frames and stacks that the collector has found in one process.
#pragma once

#include <utility>
#include <vector>

#include "capture/stack_tree.h"
#include "collector/stacks/address_space.h"
#include "collector/stacks/generated_code.h"
#include "unwind/unwinder.h"
#include "wire/records.h"

namespace dowse::collector {

class StackBuilder {
 public:
  StackBuilder(bool samples_time, capture::StackTree& tree, GeneratedCode& generated_code)
      : samples_time_(samples_time), tree_(tree), generated_code_(generated_code) {}

  // Zero for the agent's own frames.
  capture::FrameId FrameOf(const unwind::Frame& frame);

  // `frames` are innermost first, and are used up. `cut` says why they do not reach the root.
  capture::StackId StackOf(capture::proto::Cut cut, std::vector<capture::FrameId>& frames);
  capture::StackId StackOf(const wire::AddressesRecord& record, const AddressSpace& modules);

  // For a new file.
  void StartOver() { last_stack_.clear(); }

 private:
  bool samples_time_;
  capture::StackTree& tree_;
  GeneratedCode& generated_code_;
  std::vector<std::pair<capture::FrameId, capture::StackId>> last_stack_;  // By depth.
};

}  // namespace dowse::collector
