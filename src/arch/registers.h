// Registers, by their DWARF numbers, and the shape of a call's frame.
//
//     numbers   kFp, kSp, kPc, kRegisterCount, RegisterValues
//     masks     kWalkRegisters, kCalleeSaved, kAllRegisters
//     frames    FrameRegisters, CallerOf, CaptureRegisters, kReturnAddressOffset,
//     kFrameRecordWords,
//               kRedZoneBytes
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(registers.h)
