// What a published rule means: one step from a frame to its caller. The agent steps over its live
// stack, and the collector over a copy.
#pragma once

#include <cstdint>

#include "arch/registers.h"
#include "arch/signal_frame.h"
#include "wire/rule_table.h"

namespace dowse::wire {

// Where a call pushes nothing, a frame pointer does not tell where its frame ends. The caller's
// stack pointer is then only a lower bound, and has this bit set.
inline constexpr uintptr_t kRoughSp = arch::kCallPushesReturnAddress ? 0 : 1;

// Where a step by that rule finds the return address. Zero if it was in a register.
inline uintptr_t ReturnSlotOf(WalkRule rule, uintptr_t cfa) {
  if (arch::kCallPushesReturnAddress) return cfa + arch::kReturnAddressOffset;
  return rule.saved_fp_words == 0 ? 0 : (cfa & ~kRoughSp) - (rule.saved_fp_words - 1) * sizeof cfa;
}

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
  if ((at.sp & kRoughSp) != 0 && rule.step == Step::kFromSp) [[unlikely]] {
    if (!rule.saves_fp()) return false;
    cfa = at.fp + rule.saved_fp_words * kWord;
  }
  fp_slot = rule.saves_fp() ? cfa - rule.saved_fp_words * kWord : 0;
  if (rule.step == Step::kSignal) [[unlikely]] {
    const uintptr_t context = at.sp + arch::kSignalContextOffset;
    if (!stack.CanRead(context, true) || !stack.CanRead(context + arch::kSignalContextBytes, true))
      return false;
    at = arch::InterruptedBy(context, [&](uintptr_t address) { return stack.Load(address); });
    return true;
  }
  if (rule.step == Step::kRealigned) [[unlikely]] {
    if (!stack.CanRead(at.fp - offset, true)) return false;
    cfa = stack.Load(at.fp - offset);
    fp_slot = at.fp;
  }
  const uintptr_t return_slot = ReturnSlotOf(rule, cfa);
  const bool is_in_link = !arch::kCallPushesReturnAddress && return_slot == 0;
  if (is_in_link ? cfa < at.sp || at.link() == 0
                 : cfa <= at.sp || !stack.CanRead(return_slot, by_rule))
    return false;
  if (fp_slot != 0) {
    if (!stack.CanRead(fp_slot, by_rule)) return false;
    at.fp = stack.Load(fp_slot);
  }
  at.pc = arch::WithoutSignature(is_in_link ? at.link() : stack.Load(return_slot));
  at.sp = by_rule ? cfa : cfa | kRoughSp;
  at.set_link(0);
  return true;
}

}  // namespace dowse::wire
