// The context that the kernel saves for a signal handler.
//
//     layout    kSignalContextOffset, kSignalContextBytes, PlaceInContext
//     reading   InterruptedBy, BelowUnstartedHandler, ForEachSignalFrame
//     changing  kCanRestartWaits, RestartInterruptedWait
//     handlers  SignalReturn
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(signal_frame.h)

namespace dowse::arch {

inline FrameRegisters InterruptedBy(const ucontext_t& context) {
  return InterruptedBy(reinterpret_cast<uintptr_t>(&context), Load<>);
}

// Returns the mask of the registers that it filled in.
inline RegisterMask CopyRegisters(const ucontext_t& context, RegisterValues& registers) {
  for (unsigned number = 0; number < kRegisterCount; ++number)
    registers[number] = Load(reinterpret_cast<uintptr_t>(&context) + PlaceInContext(number));
  return kAllRegisters;
}

}  // namespace dowse::arch
