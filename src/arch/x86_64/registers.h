// arch/registers.h for x86-64.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "arch/load.h"

namespace dowse::arch {

inline constexpr unsigned kFp = 6;
inline constexpr unsigned kSp = 7;
inline constexpr unsigned kPc = 16;
inline constexpr unsigned kRegisterCount = 17;
using RegisterValues = std::array<uint64_t, kRegisterCount>;

inline constexpr uint32_t kWalkRegisters = 1U << kFp | 1U << kSp | 1U << kPc;
inline constexpr uint32_t kCalleeSaved = 1U << 3U | 1U << kFp | 0xfU << 12U;
inline constexpr uint32_t kAllRegisters = (1U << kRegisterCount) - 1;

// From the canonical frame address (CFA), which is the caller's stack pointer.
inline constexpr int64_t kReturnAddressOffset = -8;

// A frame pointer points this far below the CFA, at the caller's frame pointer.
inline constexpr uint64_t kFrameRecordWords = 2;

// A function that makes no call may use this much below the stack pointer.
inline constexpr size_t kRedZoneBytes = 128;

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

// Returns the mask of the registers that it filled in.
[[gnu::always_inline]] inline uint32_t CaptureRegisters(RegisterValues& registers) {
  asm volatile(
      "movq %%rbx, 24(%0)\n movq %%rbp, 48(%0)\n movq %%rsp, 56(%0)\n"
      "movq %%r12, 96(%0)\n movq %%r13, 104(%0)\n movq %%r14, 112(%0)\n movq %%r15, 120(%0)\n"
      "leaq 0(%%rip), %%rax\n movq %%rax, 128(%0)"
      :
      : "D"(registers.data())
      : "rax", "memory");
  return kWalkRegisters | kCalleeSaved;
}

}  // namespace dowse::arch
