// Single instructions that C++ has no word for.
//
//     the CPU   kName, kUserAddressBits, SpinPause, PrefetchForWriting
//     pages     kSmallestPageBytes, kLargestPageBytes
//     threads   ThreadPointer, kHasThreadLocalsBelow
//     time      ReadCycleCounter, AwaitEarlierInstructions, AwaitTickAfter,
//               kCycleCounterClockSource
//     copying   CopyBytes, CopySixteenLetters, SyncCode
//     faults    LoadOrRecover, ReplaceOrRecover
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(cpu.h)
