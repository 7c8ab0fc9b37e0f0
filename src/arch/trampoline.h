// The machine code of a patch: the jump that replaces the start of a function, the trampoline that
// it leads to, and a hook that keeps every register.
//
//     the jump        kJumpBytes, kJumpReach, JumpCode, CanStoreAtOnce, WordAround
//     the trampoline  MovedCode, kTrampolineBytes, kPassOffset, kMovedOffset, WriteTrampoline,
//                     OriginalOffsetOf, HasShadowStack
//     hooks           SavedRegisters, kRegisterArguments, kStackArgumentWords, StackArgumentsOf,
//                     DOWSE_DEFINE_SAVING_HOOK
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(trampoline.h)
