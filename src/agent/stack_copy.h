// The slow way to record a stack, for when the walker lacks a rule.
#pragma once

#include <cstdint>
#include <span>

#include "agent/lane.h"
#include "agent/stack_walker.h"
#include "agent/state.h"
#include "wire/records.h"

namespace dowse::agent {

inline WalkInputs CurrentWalkInputs(const Lane& lane) {
  const uint32_t level = lane.shared->header.rule_level.load(std::memory_order_acquire);
  return {wire::RuleLevel(lane.shared->rules, level),
          wire::StampAfter(session.modules.unload_count()), MayCallKernel()};
}

// What a stack copy is for.
struct Occasion {
  wire::CopyPurpose purpose;
  uintptr_t block = 0;
  wire::SampledSize size{};
  const ucontext_t* interrupted = nullptr;
};

enum class Resolution : uint8_t { kWalked, kCopied, kDropped };

// Deals with a walk from `caller` that ended in `outcome`. Usually the stack is copied for the
// collector to unwind. If a copy would not hold all of it, the thread asks for the missing rules
// and waits, and the finished stack is then in the lane's walker.
Resolution CopyStackOrLearnRules(Lane& lane, StackWalker::Outcome outcome, FrameRegisters caller,
                                 const Occasion& occasion);

// Each gives the ring its sample stack, and returns false if it was dropped.
bool WriteSampleStack(Lane& lane, FrameRegisters caller, const ucontext_t* interrupted = nullptr);
bool WriteAddresses(Lane& lane, std::span<const uintptr_t> addresses, bool was_interrupted);

}  // namespace dowse::agent
