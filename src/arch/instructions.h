// Recognising machine code.
//
//     calls      Call, CodeBefore, DecodeCallBefore
//     prologues  Prologue, LocalsIn
//     in glibc   kContextStartCode, kSignalReturnCode
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(instructions.h)
