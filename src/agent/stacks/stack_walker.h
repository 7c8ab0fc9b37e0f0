// Walks the calling thread's stack by the rules that the collector has published.
//
// Following a rule costs two dependent loads, and most of a stack is what it was at the last
// sample. So the walker keeps that stack as a shadow, with the place where each return address was
// found. It checks those places from the root inwards, which needs no rules and pipelines well, and
// then walks from the leaf only until it meets a frame whose callers all passed:
//
//     shadow   _start main parse read_line        checked: _start main parse
//     now      _start main parse add_node grow    walked:  grow add_node, meets parse
//
// The record then says "keep three frames, add two".
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "agent/stacks/stack_bounds.h"
#include "agent/stacks/stack_memo.h"
#include "agent/system.h"
#include "wire/records.h"
#include "wire/rule_table.h"

namespace dowse::agent {

struct WalkInputs {
  wire::RuleLevel rules;
  uint64_t stamp;
  bool may_ask_kernel;
};

class StackWalker {
 public:
  enum class Outcome : uint8_t { kWalked, kUnknownRule, kNeedsCopy };

  // Hands the walker to a thread.
  void Reset(StackBounds own_stack);

  // If the walk cannot go on by rule it stops, and `stuck_at` says where. With `must_finish` it
  // ends the stack with a marker instead.
  Outcome Walk(FrameRegisters leaf, const WalkInputs& inputs, bool must_finish);

  // The frame without a rule. Its `pc` is the address that was looked up.
  const FrameRegisters& stuck_at() const { return stuck_at_; }
  const StackBounds& own_stack() const { return own_stack_; }
  uint64_t stamp() const { return stamp_; }

  // Holds only while `stamp` does.
  StackMemo& memo() { return memo_; }

  template <typename Record>
  size_t MaxRecordBytes() const {
    return Record::Length(size_t{2} * (depth_ - sent_));
  }

  // Fills in the stack, as a change to the last one written. Returns the record's length.
  template <typename Record>
  size_t WriteStack(Record& record) {
    return Record::Length(WriteChange(record.stack, reinterpret_cast<uint32_t*>(&record + 1)));
  }

  // Remembers the stack where a search for it ended.
  void Memorize(const StackMemo::Search& search);

 private:
  struct Frame {
    uintptr_t sp;
    uintptr_t pc;
    uintptr_t fp;
    uintptr_t fp_slot;  // Where `fp` was found, if it was on the stack and it matters.
    [[no_unique_address]] arch::ReturnSlot return_slot;
    uint32_t word;
    bool needs_fp;    // The way to the root depends on `fp`.
    bool passes_fp;   // The caller's fp is this frame's.
    bool is_barrier;  // The way to the caller depends on more than the shadow holds.

    uintptr_t pc_slot() const { return return_slot.AddressFor(sp); }
  };
  static constexpr uint32_t kHalf = wire::kMaxFrames / 2;

  uint32_t CountIntactFrames(uintptr_t sp) const;
  size_t WriteChange(wire::StackChange& change, uint32_t* words);
  Frame& FoundAt(uint32_t index);
  void Push(const Frame& frame);
  void PushMarker(wire::Marker marker);

  void Adopt(uint32_t kept, uint32_t found, wire::Marker cut);

  StackBounds own_stack_;
  FrameRegisters stuck_at_;
  uint64_t stamp_;
  uint32_t depth_;
  uint32_t reusable_;                               // Outer frames that a later walk may meet.
  uint32_t sent_;                                   // Outer frames that the collector has.
  std::array<Frame, wire::kMaxFrames + 2> shadow_;  // Outermost first.
  std::array<Frame, wire::kMaxFrames> found_;       // Innermost first.
  StackMemo memo_;
};

}  // namespace dowse::agent
