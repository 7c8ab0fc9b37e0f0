// arch/signal_frame.h for AArch64.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "arch/load.h"
#include "arch/registers.h"

namespace dowse::arch {

// From the stack pointer with which a handler returns.
inline constexpr size_t kSignalContextOffset = sizeof(siginfo_t);
inline constexpr size_t kSignalContextBytes = offsetof(ucontext_t, uc_mcontext.pstate);

// Where a ucontext has a register.
constexpr size_t PlaceInContext(unsigned number) {
  return offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t);
}

// `load` reads a word of the ucontext at `context`, which may be in a copy of a stack.
template <typename LoadWord>
FrameRegisters InterruptedBy(uintptr_t context, LoadWord load) {
  return {load(context + PlaceInContext(kPc)), load(context + PlaceInContext(kSp)),
          load(context + PlaceInContext(kFp)), load(context + PlaceInContext(kReturnColumn))};
}

// Visits all that looks like a signal frame in a copy of a stack, with the offset of its saved pc.
template <typename Visit>
void ForEachSignalFrame(std::string_view stack, Visit visit) {
  constexpr uint64_t kVectorsHeader = uint64_t{sizeof(fpsimd_context)} << 32U | FPSIMD_MAGIC;
  constexpr size_t kVectors = offsetof(ucontext_t, uc_mcontext.__reserved);
  const auto start = reinterpret_cast<uintptr_t>(stack.data());
  for (size_t at = 0; at + kVectors + sizeof kVectorsHeader <= stack.size(); at += 8) {
    if (Load(start + at + kVectors) == kVectorsHeader)
      visit(at + PlaceInContext(kPc), InterruptedBy(start + at, Load<>));
  }
}

// If the registers are as the kernel sets them on entering a handler, what that handler
// interrupted. The frame pointer then leads to a copy of the interrupted fp and link register.
inline const ucontext_t* BelowUnstartedHandler(const ucontext_t& context) {
  constexpr uintptr_t kLargestFrame = 64 << 10;
  constexpr uint32_t kLoadSignalReturn = 0xd2801168;
  const mcontext_t& saved = context.uc_mcontext;
  const uintptr_t below = saved.sp + kSignalContextOffset;
  const bool is_entry =
      saved.regs[0] - 1 < NSIG - 1 &&
      saved.regs[kFp] - below - sizeof(fpsimd_context) < kLargestFrame &&
      Load<uint32_t>(saved.sp) == saved.regs[0] && saved.regs[1] == saved.sp &&
      saved.regs[2] == below &&
      Load<uint32_t>(WithoutSignature(saved.regs[kReturnColumn])) == kLoadSignalReturn;
  return is_entry ? reinterpret_cast<const ucontext_t*>(below) : nullptr;
}

// The kernel overwrites a call's first argument with EINTR.
inline constexpr bool kCanRestartWaits = false;
inline bool RestartInterruptedWait(ucontext_t& /*context*/) { return false; }

// The kernel brings its own.
inline uintptr_t SignalReturn() { return 0; }

}  // namespace dowse::arch
