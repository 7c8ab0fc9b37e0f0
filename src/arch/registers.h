// Registers, by their DWARF numbers, and the shape of a call's frame.
//
//     numbers   kFp, kSp, kPc, kReturnColumn, kRegisterCount, RegisterValues
//     masks     RegisterMask, kWalkRegisters, kCalleeSaved, kAllRegisters
//     returns   kCallPushesReturnAddress, kReturnAddressOffset, ReturnSlot, WithoutSignature
//     frames    FrameRegisters, kFrameRecordWords, kRecordDistanceBits, kRedZoneBytes
//     our own   HookFrame, ThisFrame, CallerOf, CaptureRegisters
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(registers.h)
