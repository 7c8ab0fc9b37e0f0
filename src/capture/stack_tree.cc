#include "capture/stack_tree.h"

#include "capture/footprint.h"

namespace dowse::capture {

StackTree::StackTree(proto::Update& update) : update_(update) { AddCuts(); }

void StackTree::AddCuts() {
  for (int cut = 1; cut <= proto::Cut_MAX; ++cut) FrameAt({}, cut);
}

capture::FrameId StackTree::FrameAt(ModuleId module, uint64_t address, uint32_t offset) {
  if (const auto found = frames_.find({module, address}); found != frames_.end())
    return found->second;
  const FrameId frame = AddFrame(module, address, offset);
  if (frame_rows_.size() <= kMaxDistinctFrames) frames_[{module, address}] = frame;
  return frame;
}

capture::FrameId StackTree::AddFrame(ModuleId module, uint64_t address, uint32_t offset) {
  if (frame_rows_.size() > kMaxDistinctFrames) return FrameOf(proto::CUT_TOO_MANY_STACKS);
  update_.add_frame_modules(IndexOf(module));
  update_.add_frame_addresses(address);
  update_.add_frame_offsets(offset);
  return frame_rows_.Add({address, module, offset});
}

capture::StackId StackTree::Add(StackId caller, FrameId frame) {
  const bool is_overflow = caller == StackId{} && frame == FrameOf(proto::CUT_TOO_MANY_STACKS);
  if (stacks_.size() >= kMaxDistinctStacks && !is_overflow) return Overflow();
  const StackId stack = stack_rows_.Add({caller, frame});
  update_.add_stack_steps(IndexOf(stack) - IndexOf(caller));
  update_.add_stack_frames(IndexOf(frame));
  return stacks_[KeyOf(caller, frame)] = stack;
}

size_t StackTree::CommonDepth(StackId one, StackId other) const {
  // A caller has a lower id.
  while (one != other) {
    StackId& later = one > other ? one : other;
    later = stack_rows_[later].first;
  }
  size_t depth = 0;
  for (; one != StackId{}; one = stack_rows_[one].first) ++depth;
  return depth;
}

StackTree::Rows StackTree::StartOver() {
  Rows rows{std::exchange(frame_rows_, {}), std::exchange(stack_rows_, {})};
  stacks_ = decltype(stacks_)();
  frames_ = decltype(frames_)();
  AddCuts();
  return rows;
}

uint64_t StackTree::held_bytes() const {
  return FootprintOf(stacks_) + FootprintOf(frames_) + frame_rows_.size() * sizeof(FrameRow) +
         stack_rows_.size() * sizeof(Key);
}

}  // namespace dowse::capture
