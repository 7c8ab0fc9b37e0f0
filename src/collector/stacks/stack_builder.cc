#include "collector/stacks/stack_builder.h"

#include <span>

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using capture::FrameId;

// Trampolines are returned into without having made a call, so stepping back leaves them.
uint64_t NamedAddress(const unwind::Frame& frame) {
  using Kind = unwind::FrameRule::Kind;
  const bool is_trampoline = frame.rule != nullptr && (frame.rule->kind == Kind::kSignal ||
                                                       frame.rule->kind == Kind::kContextRoot);
  return frame.address - frame.mapping->bias + (is_trampoline ? 1 : 0);
}

}  // namespace

FrameId StackBuilder::FrameOf(const unwind::Frame& frame) {
  if (frame.mapping == nullptr) return generated_code_.FrameAt(frame.address);
  if (frame.mapping->is_agent) return {};
  // Time is summed by function, which in a stripped binary only the unwind tables can tell.
  const uint64_t address = NamedAddress(frame);
  const bool needs_start = samples_time_ && frame.mapping->call_frames != nullptr;
  const uint64_t start = needs_start ? frame.mapping->call_frames->FunctionStart(address) : 0;
  return tree_.FrameAt(capture::ModuleId{frame.mapping->module}, address,
                       start != 0 ? address - start : 0);
}

capture::StackId StackBuilder::StackOf(const wire::AddressesRecord& record,
                                       const AddressSpace& modules) {
  std::vector<FrameId> frames;
  for (uint64_t address : std::span(reinterpret_cast<const uint64_t*>(&record + 1),
                                    (record.header.operand() - sizeof record) / 8)) {
    const unwind::Mapping* mapping = modules.At(address);
    // A program may give functions' own addresses as well as return addresses.
    if (record.was_interrupted == 0 && mapping != nullptr && mapping->call_frames != nullptr &&
        mapping->call_frames->FunctionStart(address - mapping->bias) != address - mapping->bias) {
      --address;
    }
    frames.push_back(FrameOf({address, mapping, nullptr}));
  }
  if (record.was_interrupted != 0 && frames == std::vector{FrameId{}})
    frames[0] = capture::StackTree::FrameOf(proto::CUT_IN_AGENT);
  return StackOf(proto::CUT_NONE, frames);
}

capture::StackId StackBuilder::StackOf(proto::Cut cut, std::vector<FrameId>& frames) {
  constexpr size_t kHalf = wire::kMaxFrames / 2;
  std::erase(frames, FrameId{});
  if (frames.size() > wire::kMaxFrames) {
    frames[kHalf] = capture::StackTree::FrameOf(proto::CUT_FRAMES_OMITTED);
    frames.erase(frames.begin() + kHalf + 1, frames.end() - kHalf);
  }
  if (cut != proto::CUT_NONE) frames.push_back(capture::StackTree::FrameOf(cut));

  // Most of it is what the last one had.
  capture::StackId stack{};
  for (size_t depth = 0; depth < frames.size(); ++depth) {
    const FrameId frame = frames[frames.size() - 1 - depth];
    if (depth == last_stack_.size() || last_stack_[depth].first != frame) {
      last_stack_.resize(depth);
      last_stack_.emplace_back(frame, tree_.Extend(stack, frame));
    }
    stack = last_stack_[depth].second;
  }
  return stack;
}

}  // namespace dowse::collector
