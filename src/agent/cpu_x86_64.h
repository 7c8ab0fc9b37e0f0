// The agent's knowledge of x86-64: registers, frames and relocations.
#pragma once

#include <elf.h>
#include <ucontext.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "agent/system.h"
#include "wire/records.h"

namespace dowse::agent {

// All that a walk by ready-made rules needs.
struct FrameRegisters {
  uintptr_t pc;
  uintptr_t sp;
  uintptr_t fp;
};

// `frame` is __builtin_frame_address(0), which makes the compiler keep a frame pointer there.
inline FrameRegisters CallerOf(const void* frame) {
  const auto address = reinterpret_cast<uintptr_t>(frame);
  return {Load(address + 8), address + 16, Load(address)};
}

inline FrameRegisters InterruptedBy(uintptr_t signal_context) {
  const auto& saved = reinterpret_cast<const ucontext_t*>(signal_context)->uc_mcontext.gregs;
  return {static_cast<uintptr_t>(saved[REG_RIP]), static_cast<uintptr_t>(saved[REG_RSP]),
          static_cast<uintptr_t>(saved[REG_RBP])};
}
inline constexpr size_t kSignalContextBytes = offsetof(ucontext_t, uc_sigmask);

// Returns the mask of the registers that it filled in.
[[gnu::always_inline]] inline uint32_t CaptureRegisters(
    std::array<uint64_t, wire::kRegisterCount>& registers) {
  asm volatile(
      "movq %%rbx, 24(%0)\n movq %%rbp, 48(%0)\n movq %%rsp, 56(%0)\n"
      "movq %%r12, 96(%0)\n movq %%r13, 104(%0)\n movq %%r14, 112(%0)\n movq %%r15, 120(%0)\n"
      "leaq 0(%%rip), %%rax\n movq %%rax, 128(%0)"
      :
      : "D"(registers.data())
      : "rax", "memory");
  return wire::kWalkRegisters | wire::kCalleeSavedRegisters;
}

inline void CopyBytes(void* to, uintptr_t from, size_t bytes) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

inline uintptr_t ThreadPointer() { return reinterpret_cast<uintptr_t>(__builtin_thread_pointer()); }

inline bool StoresSymbolAddress(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT ||
         (type == R_X86_64_64 && relocation.r_addend == 0);
}

}  // namespace dowse::agent
