// Decoding instructions, and moving the first ones of a function elsewhere. This may use a
// library, so it is not for the agent.
//
//     decoding  Decoder
//     moving    CodeMover
//     searches  ForEachPossibleBranch
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(decoder.h)
