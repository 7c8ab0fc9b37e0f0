// Unwinds one process's stack copies, and teaches its agent the rules that they needed.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "collector/stacks/base_copy.h"
#include "collector/stacks/frame_numbers.h"
#include "collector/stacks/module_finder.h"
#include "collector/stacks/rule_publisher.h"
#include "collector/stacks/stack_builder.h"
#include "collector/stacks/unwinder_pool.h"

namespace dowse::collector {

// The stacks of a round's records, until their turn comes.
using ResolvedStacks = absl::flat_hash_map<const wire::RecordHeader*, capture::StackId>;

class CopyUnwinder {
 public:
  CopyUnwinder(pid_t pid, wire::SharedMemory& memory, const AddressSpace& modules,
               AllModules all_modules, FrameNumbers& frame_numbers, StackBuilder& builder,
               ResolvedStacks& resolved)
      : pid_(pid),
        rules_(memory),
        modules_(modules),
        all_modules_(std::move(all_modules)),
        frame_numbers_(frame_numbers),
        builder_(builder),
        resolved_(resolved) {}

  // Unwinds it with the modules that are loaded now, at once or by `Finish`. Then either its thread
  // has its answer, or its stack is among the resolved ones. False if it makes no sense.
  bool Add(wire::StackCopyRecord& record, uint32_t ring, UnwinderPool& pool);
  void Finish(UnwinderPool& pool);

  // For a new file.
  void ForgetModules();

  uint64_t held_bytes() const;
  uint64_t requests_answered() const { return requests_answered_; }

 private:
  bool FollowRules(const wire::StackCopyRecord& record, unwind::StackCopy stack, BaseCopy* base);
  void CrossUnannounced(UnwindJob& job);
  void Learn(const UnwindJob& job, const AddressSpace::Mappings& announced);
  wire::WalkRule Publish(const unwind::Frame& frame, const wire::StackCopyRecord& record);
  void Conclude(const wire::StackCopyRecord& record, uint32_t ring, capture::proto::Cut cut);

  pid_t pid_;
  RulePublisher rules_;
  const AddressSpace& modules_;
  AllModules all_modules_;
  uint32_t unload_count_ = 0;  // As of the last search among those.
  FrameNumbers& frame_numbers_;
  StackBuilder& builder_;
  ResolvedStacks& resolved_;
  std::vector<uint32_t> job_rings_;                // Of the copies in the pool.
  std::vector<capture::FrameId> frames_;           // Of the copy at hand.
  std::vector<BaseCopy::Step> steps_;              // Likewise.
  absl::flat_hash_map<uint32_t, BaseCopy> bases_;  // By ring.
  uint64_t requests_answered_ = 0;
};

}  // namespace dowse::collector
