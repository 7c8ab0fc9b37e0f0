#include "agent/stacks/stack_walker.h"

#include <algorithm>
#include <cstring>

#include "agent/linking/loaded_object.h"
#include "agent/patching/trampolines.h"
#include "wire/rule_step.h"

namespace dowse::agent {
namespace {

using wire::Marker;
using wire::Step;

constexpr Marker kNotCut = Marker::kHidden;

// Ends a walk round a cycle of signal frames or corrupt links.
constexpr uint32_t kMaxSteps = 1 << 22;

}  // namespace

void StackWalker::Reset(StackBounds own_stack) {
  own_stack_ = own_stack;
  depth_ = reusable_ = sent_ = 0;
  memo_.Clear();
}

uint32_t StackWalker::CountIntactFrames(uintptr_t sp) const {
  const Frame* frame = shadow_.data();
  for (const Frame* end = frame + reusable_; frame != end; ++frame) {
    if (frame->sp <= sp || (!arch::kCallPushesReturnAddress && frame->pc_slot() < sp) ||
        arch::WithoutSignature(Load(frame->pc_slot())) != frame->pc)
      break;
    if (frame->fp_slot != 0 && Load(frame->fp_slot) != frame->fp) break;
  }
  return frame - shadow_.data();
}

// Past the limit, the outer half of the array is reused in a circle.
StackWalker::Frame& StackWalker::FoundAt(uint32_t index) {
  return found_[index < kHalf ? index : kHalf + index % kHalf];
}

StackWalker::Outcome StackWalker::Walk(FrameRegisters leaf, const WalkInputs& inputs,
                                       bool must_finish) {
  if (stamp_ != inputs.stamp) {  // The same address may now be other code.
    reusable_ = 0;
    memo_.Clear();
  }
  stamp_ = inputs.stamp;
  const uint32_t intact = own_stack_.Contains(leaf.sp) ? CountIntactFrames(leaf.sp) : 0;
  uint32_t candidates = own_stack_.Contains(leaf.sp) ? std::min(intact + 1, reusable_) : 0;

  StackMemory memory(own_stack_, leaf.sp, inputs.may_ask_kernel);
  FrameRegisters at = leaf;
  uintptr_t fp_slot = 0;
  arch::ReturnSlot return_slot(0);
  uintptr_t step_back = 1;  // A return address belongs to the call before it.
  Marker cut = kNotCut;
  uint32_t found = 0;
  while (true) {
    while (candidates != 0 && shadow_[candidates - 1].sp < at.sp) --candidates;
    if (candidates != 0) {
      Frame& met = shadow_[candidates - 1];
      if (met.sp == at.sp && met.pc == at.pc && step_back == 1 &&
          (!met.needs_fp || met.fp == at.fp)) {
        met.fp_slot = met.needs_fp ? fp_slot : 0;
        met.return_slot = return_slot;
        Adopt(candidates, found, kNotCut);
        return Outcome::kWalked;
      }
    }
    // The middle of a very deep stack is left out anyway; do not walk it for every sample.
    if (found == wire::kMaxFrames && std::min(intact, candidates) >= kHalf) [[unlikely]] {
      Adopt(kHalf, found, kNotCut);
      return Outcome::kWalked;
    }

    const uintptr_t address = at.pc - step_back;
    wire::WalkRule rule = inputs.rules.Find(address, inputs.stamp);
    uint32_t word = rule.frame;
    if (rule.step == Step::kUnknown || rule.step == Step::kNeedsCopy) [[unlikely]] {
      const bool is_unknown = rule.step == Step::kUnknown;
      if (is_unknown && ModuleAt(address) == nullptr) {
        if (const uintptr_t original = OutOfTrampoline(address); original != address) {
          at.pc = original + step_back;
          continue;
        }
        rule = wire::kFramePointerRule;
        word = wire::kRawAddressFlag;
      } else if (must_finish) {
        cut = is_unknown ? Marker::kNoAnswer : Marker::kUnsupportedRule;
        break;
      } else {
        stuck_at_ = {address, at.sp, at.fp};
        return is_unknown ? Outcome::kUnknownRule : Outcome::kNeedsCopy;
      }
    }

    FoundAt(found++) = {.sp = at.sp,
                        .pc = address + 1,
                        .fp = at.fp,
                        .fp_slot = fp_slot,
                        .return_slot = return_slot,
                        .word = word,
                        .needs_fp = rule.step == Step::kFromFp || rule.step == Step::kGuessFp ||
                                    (at.sp & wire::kRoughSp) != 0,
                        .passes_fp = !rule.saves_fp(),
                        .is_barrier = rule.step == Step::kSignal || rule.step == Step::kRealigned ||
                                      step_back == 0};
    if (rule.step == Step::kRoot) break;
    if (!wire::StepOut(rule, memory, at, fp_slot) || found == kMaxSteps) {
      cut = rule.step == Step::kGuessFp ? Marker::kNoUnwindInfo : Marker::kLeftTheStack;
      break;
    }
    if (at.pc == 0) {
      if (rule.step == Step::kGuessFp) cut = Marker::kNoUnwindInfo;
      break;
    }
    return_slot = arch::ReturnSlot(wire::ReturnSlotOf(rule, at.sp));
    step_back = rule.step == Step::kSignal ? 0 : 1;
  }
  Adopt(0, found, cut);
  return Outcome::kWalked;
}

[[gnu::always_inline]] inline void StackWalker::Push(const Frame& frame) {
  Frame& slot = shadow_[depth_];
  if (depth_ < sent_ && (slot.word != frame.word || slot.pc != frame.pc)) sent_ = depth_;
  const bool needs_fp =
      frame.needs_fp || (frame.passes_fp && depth_ != 0 && shadow_[depth_ - 1].needs_fp);
  slot.sp = frame.sp;
  slot.pc = frame.pc;
  slot.fp = frame.fp;
  slot.fp_slot = needs_fp ? frame.fp_slot : 0;
  slot.return_slot = frame.return_slot;
  slot.word = frame.word;
  slot.needs_fp = needs_fp;
  if (reusable_ == depth_ && !frame.is_barrier &&
      own_stack_.Contains(frame.sp + arch::kReturnAddressOffset))
    ++reusable_;
  ++depth_;
}

void StackWalker::PushMarker(Marker marker) {
  Frame frame{};
  frame.word = static_cast<uint32_t>(marker);
  frame.is_barrier = true;
  Push(frame);
}

// Makes the shadow the `kept` outer frames followed by those just found.
void StackWalker::Adopt(uint32_t kept, uint32_t found, Marker cut) {
  if (kept + found > wire::kMaxFrames) [[unlikely]] {
    // Half the limit from the leaf may reach into the frames that were met; those then stay.
    const uint32_t outer_found = kept < kHalf ? kHalf - kept : 0;
    const uint32_t inner_kept = found < kHalf ? kHalf - found : 0;
    depth_ = reusable_ = std::min(kept, kHalf);
    if (cut != kNotCut) PushMarker(cut);
    for (uint32_t i = 0; i < outer_found; ++i) Push(FoundAt(found - 1 - i));
    for (uint32_t i = 0; i < inner_kept; ++i) found_[found++] = shadow_[kept - 1 - i];
    PushMarker(Marker::kFramesOmitted);
    found = kHalf;
  } else {
    depth_ = reusable_ = kept;
    if (cut != kNotCut) PushMarker(cut);
  }
  while (found != 0) Push(found_[--found]);
  sent_ = std::min(sent_, depth_);
}

void StackWalker::Memorize(const StackMemo::Search& search) {
  if (depth_ == 0 || reusable_ != depth_) return memo_.Vacate(search);
  const Frame& leaf = shadow_[depth_ - 1];
  const auto is_generated = [](const Frame& frame) { return frame.word == wire::kRawAddressFlag; };
  if ((leaf.needs_fp && leaf.fp == 0) ||
      std::any_of(shadow_.data() + sent_, shadow_.data() + depth_, is_generated))
    return memo_.Vacate(search);
  memo_.Add(search, {leaf.pc, leaf.sp, leaf.needs_fp ? leaf.fp : 0}, [this](auto note) {
    for (uint32_t i = depth_; i-- != 0;) {
      const Frame& frame = shadow_[i];
      if (arch::kCallPushesReturnAddress || frame.pc_slot() != 0) note(frame.pc_slot(), frame.pc);
      if (frame.fp_slot != 0) note(frame.fp_slot, frame.fp);
    }
  });
}

size_t StackWalker::WriteChange(wire::StackChange& change, uint32_t* words) {
  size_t count = 0;
  uint32_t keepable = depth_;  // Generated code may have another name by the next sample.
  for (uint32_t i = sent_; i < depth_; ++i) {
    const Frame& frame = shadow_[i];
    if (frame.word == wire::kRawAddressFlag) [[unlikely]] {
      keepable = std::min(keepable, i);
      words[count++] = wire::kRawAddressFlag | static_cast<uint32_t>((frame.pc - 1) >> 32U);
      words[count++] = static_cast<uint32_t>(frame.pc - 1);
    } else {
      words[count++] = frame.word;
    }
  }
  change.kept_frames = sent_;
  change.word_count = count;
  sent_ = keepable;
  return count;
}

}  // namespace dowse::agent
