// The context that the kernel saves for a signal handler.
//
//     reading   InterruptedBy, CopyRegisters, BelowUnstartedHandler, kSignalContextBytes,
//               ForEachSignalFrame
//     changing  RestartInterruptedWait
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(signal_frame.h)
