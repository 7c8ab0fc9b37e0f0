// What a published rule means: one step from a frame to its caller. The agent steps over its live
// stack, and the collector over a copy.
#pragma once

#include <cstdint>

#include "arch/registers.h"
#include "arch/signal_frame.h"
#include "wire/rule_table.h"

namespace dowse::wire {

// Moves `at` to the caller's frame, and sets `fp_slot` to where the caller's fp was found, or to
// zero. False if the stack does not allow the step. The rule must be one that has a caller, so
// neither kUnknown, kRoot nor kNeedsCopy.
//
// `stack.Load(address)` gives a word that `stack.CanRead(address, by_rule)` has vouched for.
// `by_rule` says that unwind information, not a guess, led there.
template <typename Stack>
[[gnu::always_inline]] inline bool StepOut(WalkRule rule, Stack& stack, arch::FrameRegisters& at,
                                           uintptr_t& fp_slot) {
  constexpr uintptr_t kWord = sizeof(uintptr_t);
  const bool by_rule = rule.step != Step::kGuessFp;
  const uintptr_t offset = rule.cfa_words * kWord;
  uintptr_t cfa = (rule.step == Step::kFromSp ? at.sp : at.fp) + offset;
  fp_slot = rule.saved_fp_words == 0 ? 0 : cfa - rule.saved_fp_words * kWord;
  if (rule.step == Step::kSignal) [[unlikely]] {
    if (!stack.CanRead(at.sp, true) || !stack.CanRead(at.sp + arch::kSignalContextBytes, true)) {
      return false;
    }
    at = arch::InterruptedBy(at.sp, [&](uintptr_t address) { return stack.Load(address); });
    return true;
  }
  if (rule.step == Step::kRealigned) [[unlikely]] {
    if (!stack.CanRead(at.fp - offset, true)) return false;
    cfa = stack.Load(at.fp - offset);
    fp_slot = at.fp;
  }
  if (cfa <= at.sp || !stack.CanRead(cfa + arch::kReturnAddressOffset, by_rule)) return false;
  if (fp_slot != 0) {
    if (!stack.CanRead(fp_slot, by_rule)) return false;
    at.fp = stack.Load(fp_slot);
  }
  at.pc = stack.Load(cfa + arch::kReturnAddressOffset);
  at.sp = cfa;
  return true;
}

}  // namespace dowse::wire
