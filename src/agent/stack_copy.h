// The slow way to record a stack, for when the walker lacks a rule.
#pragma once

#include <cstdint>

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

// Deals with a walk from `caller` that ended in `outcome`. Usually the stack is copied for the
// collector to unwind, which records the allocation, and this returns false. If a copy would not
// hold the whole stack, the thread asks for the missing rules and waits; this then returns true,
// with the finished stack in the lane's walker.
bool CopyStackOrLearnRules(Lane& lane, StackWalker::Outcome outcome, FrameRegisters caller,
                           uintptr_t block, wire::SampledSize size);

}  // namespace dowse::agent
