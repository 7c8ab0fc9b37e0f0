// arch/elf.h for AArch64.
#pragma once

#include <elf.h>

#include <cstdint>

namespace dowse::arch {

inline constexpr uint16_t kElfMachine = EM_AARCH64;

inline bool StoresSymbolAddress(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT ||
         (type == R_AARCH64_ABS64 && relocation.r_addend == 0);
}

}  // namespace dowse::arch
