// Evaluates the DWARF expressions that occur in unwind information.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "unwind/machine.h"

namespace dowse::unwind {

struct Operation {
  uint8_t code;
  uint64_t first;
  uint64_t second;
};

// Nothing if it needs an unknown register, memory outside the copy or an operation that compilers
// do not use here. There are no branches, so it always ends.
std::optional<uint64_t> Evaluate(std::span<const Operation> expression, const Registers& registers,
                                 const StackCopy& stack, uint64_t cfa);

}  // namespace dowse::unwind
