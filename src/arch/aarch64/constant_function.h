// arch/constant_function.h for AArch64.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "arch/instructions.h"
#include "arch/load.h"

namespace dowse::arch {

// `code` lies at `address`. `load` gives an optional word for an address. It knows what compilers
// make of `return "text";` and `return variable;`, optimised or not.
template <typename LoadWord>
std::optional<uint64_t> ConstantReturnedBy(std::string_view code, uint64_t address, LoadWord load) {
  constexpr unsigned kStack = 31;
  std::array<std::optional<uint64_t>, 32> values{};
  std::optional<uint64_t> local;
  for (; code.size() >= 4; code.remove_prefix(4), address += 4) {
    const auto word = Load<uint32_t>(reinterpret_cast<uintptr_t>(code.data()));
    std::optional<uint64_t>& result = values[Field(word, 0, 5)];
    const unsigned base = Field(word, 5, 5);
    const std::optional<uint64_t> operand = values[base];
    const auto added = ConstantAddedBy(word);
    if (word == 0xd65f03c0) return values[0];  // ret
    if (const auto formed = AddressFormedBy(word, address)) {
      result = formed;
    } else if (added) {
      result = operand ? std::optional(*operand + *added) : std::nullopt;
    } else if (word >> 22U == 0x3e5) {  // ldr
      result = base == kStack ? local
               : operand      ? load(*operand + uint64_t{8} * Field(word, 10, 12))
                              : std::nullopt;
    } else if (word >> 22U == 0x3e4 && base == kStack) {  // str
      local = result;
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0) {  // mov
      result = values[Field(word, 16, 5)];
    } else if ((word & 0xfffff01f) != 0xd503201f) {  // nop, bti and other hints
      break;
    }
  }
  return std::nullopt;
}

}  // namespace dowse::arch
