// The machine code of a patch: the jump that replaces the start of a function, the trampoline that
// it leads to, and a hook that keeps every register.
//
//     the jump        kJumpBytes, kJumpReach, JumpCode, CanStoreAtOnce, WordAround
//     the trampoline  MovedCode, kTrampolineBytes, kPassOffset, kMovedOffset, WriteTrampoline,
//                     HasShadowStack
//     hooks           SavedRegisters, kRegisterArguments, kStackArgumentWords,
//                     DOWSE_DEFINE_SAVING_HOOK
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(trampoline.h)

namespace dowse::arch {

// From a place in a trampoline to the one in the function that has the same stack.
inline size_t OriginalOffsetOf(size_t offset, const MovedCode& moved) {
  size_t original = 0;
  for (const MovedCode::Step& step : std::span(moved.steps).first(moved.step_count)) {
    if (kMovedOffset + step.moved <= offset) original = step.original;
  }
  return original;
}

}  // namespace dowse::arch
