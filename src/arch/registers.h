// Registers, by their DWARF numbers, and the shape of a call's frame.
//
//     numbers   kFp, kSp, kPc, kReturnColumn, kRegisterCount, RegisterValues
//     masks     RegisterMask, kWalkRegisters, kCalleeSaved, kAllRegisters
//     returns   kCallPushesReturnAddress, kReturnAddressOffset, ReturnSlot, WithoutSignature
//     frames    FrameRegisters, kFrameRecordWords, kRecordDistanceBits, kRedZoneBytes
//     our own   HookFrame, ThisFrame, KeepThisFrame, CallerOf, CaptureRegisters
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(registers.h)

namespace dowse::arch {

// Put it after a call that was given `ThisFrame()`, which as a tail call would outlive the frame.
[[gnu::always_inline]] inline void KeepThisFrame() { asm volatile(""); }

}  // namespace dowse::arch
