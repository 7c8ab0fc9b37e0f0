// A thread's registers as ptrace gives them, and the signal frame that would restore them.
//
//     TracedRegisters, SignalFrame, VectorRegisterSet, kLosesFirstArgument, kThreadPointerNote,
//     kShadowStackField, kShadowStackWord
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(traced_thread.h)
