// Decoding instructions, and moving the first ones of a function elsewhere. This uses Capstone, so
// it is not for the agent.
//
//     decoding  Instruction, Decoder
//     moving    CodeMover
//     searches  ForEachPossibleBranch
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(decoder.h)
