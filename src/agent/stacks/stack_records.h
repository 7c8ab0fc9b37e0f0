// Sends a stack to the collector: as walked, as addresses or, for want of a rule, as a copy.
#pragma once

#include <cstdint>
#include <span>

#include "agent/stacks/stack_walker.h"
#include "agent/state.h"
#include "agent/transport/thread_writer.h"
#include "wire/records.h"

namespace dowse::agent {

inline WalkInputs CurrentWalkInputs(const ThreadWriter& writer) {
  const uint32_t level = writer.shared->header.rule_level.load(std::memory_order_acquire);
  return {wire::RuleLevel(writer.shared->rules, level),
          wire::StampAfter(session.modules.unload_count()), MayCallKernel()};
}

// What a stack copy is for.
struct CopyReason {
  wire::CopyPurpose purpose;
  uintptr_t block = 0;
  wire::SampledSize size{};
  const ucontext_t* interrupted = nullptr;
};

enum class Resolution : uint8_t { kWalked, kCopied, kDropped };

// Deals with a walk from `caller` that ended in `outcome`. Usually the stack is copied for the
// collector to unwind. If a copy would not hold all of it, the thread asks for the missing rules
// and waits, and the finished stack is then in the writer's walker.
Resolution CopyStackOrLearnRules(ThreadWriter& writer, StackWalker::Outcome outcome,
                                 FrameRegisters caller, const CopyReason& reason);

// Each gives the ring its sample stack, and returns false if it was dropped.
bool WriteSampleStack(ThreadWriter& writer, FrameRegisters caller,
                      const ucontext_t* interrupted = nullptr);
bool WriteAddresses(ThreadWriter& writer, std::span<const uintptr_t> addresses,
                    bool was_interrupted);

}  // namespace dowse::agent
