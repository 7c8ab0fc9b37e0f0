// arch/registers.h for AArch64.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "arch/load.h"

namespace dowse::arch {

inline constexpr unsigned kFp = 29;
inline constexpr unsigned kReturnColumn = 30;  // The link register.
inline constexpr unsigned kSp = 31;
inline constexpr unsigned kPc = 32;
inline constexpr unsigned kRegisterCount = 33;
using RegisterValues = std::array<uint64_t, kRegisterCount>;

using RegisterMask = uint64_t;
inline constexpr RegisterMask kWalkRegisters = 1UL << kFp | 1UL << kSp | 1UL << kPc;
inline constexpr RegisterMask kCalleeSaved = 0x7ffUL << 19U;
inline constexpr RegisterMask kAllRegisters = (1UL << kRegisterCount) - 1;

// A call leaves the return address in a register, and the callee saves it wherever it likes.
inline constexpr bool kCallPushesReturnAddress = false;

// These two hold for a frame that ends in its frame record: the caller's fp and the return address.
inline constexpr int64_t kReturnAddressOffset = -8;
inline constexpr uint64_t kFrameRecordWords = 2;

// Of a published rule's 32 bits for distances. GCC keeps the record below all of a frame's locals.
inline constexpr unsigned kRecordDistanceBits = 16;

inline constexpr size_t kRedZoneBytes = 0;

// Removes the signature of pointer authentication. Older CPUs have none, and skip the instruction.
[[gnu::always_inline]] inline uintptr_t WithoutSignature(uintptr_t return_address) {
  register uintptr_t link asm("x30") = return_address;
  asm("hint 7" : "+r"(link));  // xpaclri
  return link;
}

// All that a walk by ready-made rules needs.
struct FrameRegisters {
  uintptr_t pc;
  uintptr_t sp;
  uintptr_t fp;
  uintptr_t link_register = 0;  // Zero unless the frame was interrupted.

  uintptr_t link() const { return link_register; }
  void set_link(uintptr_t link) { link_register = link; }
};

// Where a frame's pc was found on the stack. Zero if it was in a register.
class ReturnSlot {
 public:
  ReturnSlot() = default;
  explicit ReturnSlot(uintptr_t address) : address_(address) {}
  uintptr_t AddressFor(uintptr_t /*sp*/) const { return address_; }

 private:
  uintptr_t address_;
};

// A running function's frame.
struct HookFrame {
  const void* record;
  const void* cfa;

  static HookFrame EndingIn(const void* record) {
    return {record, static_cast<const char*>(record) + 16};
  }
};

// Of the function that this is inlined into.
[[gnu::always_inline]] inline HookFrame ThisFrame() {
  return {__builtin_frame_address(0), __builtin_dwarf_cfa()};
}

inline FrameRegisters CallerOf(HookFrame frame) {
  const auto record = reinterpret_cast<uintptr_t>(frame.record);
  return {WithoutSignature(Load(record + 8)), reinterpret_cast<uintptr_t>(frame.cfa), Load(record)};
}

// Returns the mask of the registers that it filled in.
[[gnu::always_inline]] inline RegisterMask CaptureRegisters(RegisterValues& registers) {
  asm volatile(
      "stp x19, x20, [%0, 152]\n stp x21, x22, [%0, 168]\n stp x23, x24, [%0, 184]\n"
      "stp x25, x26, [%0, 200]\n stp x27, x28, [%0, 216]\n stp x29, x30, [%0, 232]\n"
      "mov x16, sp\n adr x17, .\n stp x16, x17, [%0, 248]"
      :
      : "r"(registers.data())
      : "x16", "x17", "memory");
  return kWalkRegisters | kCalleeSaved | 1UL << kReturnColumn;
}

}  // namespace dowse::arch
