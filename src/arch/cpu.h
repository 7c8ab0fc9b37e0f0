// Single instructions that C++ has no word for.
//
//     the CPU   kName, kUserAddressBits, ThreadPointer, SpinPause, PrefetchForWriting
//     time      ReadCycleCounter, AwaitEarlierInstructions, kCycleCounterClockSource
//     copying   CopyBytes, CopySixteenLetters
//     faults    LoadOrRecover, ReplaceOrRecover
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(cpu.h)
