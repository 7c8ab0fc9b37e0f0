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
inline constexpr unsigned kReturnColumn = kPc;
inline constexpr unsigned kRegisterCount = 17;
using RegisterValues = std::array<uint64_t, kRegisterCount>;

using RegisterMask = uint32_t;
inline constexpr RegisterMask kWalkRegisters = 1U << kFp | 1U << kSp | 1U << kPc;
inline constexpr RegisterMask kCalleeSaved = 1U << 3U | 1U << kFp | 0xfU << 12U;
inline constexpr RegisterMask kAllRegisters = (1U << kRegisterCount) - 1;

inline constexpr bool kCallPushesReturnAddress = true;

// From the canonical frame address (CFA), which is the caller's stack pointer.
inline constexpr int64_t kReturnAddressOffset = -8;

// A frame pointer points this far below the CFA, at the caller's frame pointer.
inline constexpr uint64_t kFrameRecordWords = 2;

// Of a published rule's 32 bits for distances.
inline constexpr unsigned kRecordDistanceBits = 10;

// A function that makes no call may use this much below the stack pointer.
inline constexpr size_t kRedZoneBytes = 128;

inline uintptr_t WithoutSignature(uintptr_t return_address) { return return_address; }

// All that a walk by ready-made rules needs.
struct FrameRegisters {
  uintptr_t pc;
  uintptr_t sp;
  uintptr_t fp;

  static uintptr_t link() { return 0; }
  static void set_link(uintptr_t /*link*/) {}
};

// Where a frame's pc was found on the stack.
class ReturnSlot {
 public:
  ReturnSlot() = default;
  explicit ReturnSlot(uintptr_t /*address*/) {}
  static uintptr_t AddressFor(uintptr_t sp) { return sp + kReturnAddressOffset; }
};

// A running function's frame.
struct HookFrame {
  const void* record;

  static HookFrame EndingIn(const void* record) { return {record}; }
};

// Of the function that this is inlined into, which then keeps a frame pointer.
[[gnu::always_inline]] inline HookFrame ThisFrame() { return {__builtin_frame_address(0)}; }

inline FrameRegisters CallerOf(HookFrame frame) {
  const auto address = reinterpret_cast<uintptr_t>(frame.record);
  return {Load(address + 8), address + 16, Load(address)};
}

// Returns the mask of the registers that it filled in.
[[gnu::always_inline]] inline RegisterMask CaptureRegisters(RegisterValues& registers) {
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
