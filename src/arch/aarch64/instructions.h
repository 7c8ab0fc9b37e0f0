// arch/instructions.h for AArch64.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace dowse::arch {

// How glibc's __startcontext begins: mov x0, x19.
inline constexpr std::string_view kContextStartCode = "\xe0\x03\x13\xaa";

// The vDSO's __kernel_rt_sigreturn: mov x8, 139; svc 0.
inline constexpr std::string_view kSignalReturnCode("\x68\x11\x80\xd2\x01\x00\x00\xd4", 8);

inline constexpr uint32_t kSystemCallCode = 0xd4000001;

// Bits `first` and up of an instruction.
constexpr uint32_t Field(uint32_t code, unsigned first, unsigned count) {
  return code >> first & ((1U << count) - 1);
}
constexpr int64_t SignedField(uint32_t code, unsigned first, unsigned count) {
  return static_cast<int32_t>(code << (32 - first - count)) >> (32 - count);
}

// What adr or adrp at `address` gives.
constexpr std::optional<uint64_t> AddressFormedBy(uint32_t code, uint64_t address) {
  if ((code & 0x1f000000) != 0x10000000) return std::nullopt;
  const int64_t distance = SignedField(code, 5, 19) * 4 + Field(code, 29, 2);
  return code >> 31U != 0 ? (address & ~uint64_t{0xfff}) + distance * 0x1000 : address + distance;
}

// What a 64-bit add or sub of a constant adds.
constexpr std::optional<int64_t> ConstantAddedBy(uint32_t code) {
  if ((code & 0xbf800000) != 0x91000000) return std::nullopt;
  const int64_t constant = int64_t{Field(code, 10, 12)} << 12 * Field(code, 22, 1);
  return Field(code, 30, 1) != 0 ? -constant : constant;
}

struct Call {
  uint64_t target;  // Zero if the call is indirect.
};
using CodeBefore = std::array<uint8_t, 4>;

// Whether the bytes just before `address` are a call instruction.
inline std::optional<Call> DecodeCallBefore(const CodeBefore& bytes, uint64_t address) {
  const auto code = std::bit_cast<uint32_t>(bytes);
  if (address % 4 != 0) return std::nullopt;
  if (code >> 26U == 0x25) return Call{address - 4 + 4 * SignedField(code, 0, 26)};
  return (code & 0xfefff000) == 0xd63f0000 ? std::optional(Call{0}) : std::nullopt;
}

using Prologue = std::array<uint8_t, 4>;

// A prologue takes the room for locals and saved registers in one step, so nothing is known.
inline uint64_t LocalsIn(const Prologue& /*code*/) { return 0; }

}  // namespace dowse::arch
