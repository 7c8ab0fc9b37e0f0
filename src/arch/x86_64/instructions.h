// arch/instructions.h for x86-64.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace dowse::arch {

// How glibc's __start_context begins: mov %rbx, %rsp.
inline constexpr std::string_view kContextStartCode = "\x48\x89\xdc";

// glibc's __restore_rt: mov $15, %rax; syscall.
inline constexpr std::string_view kSignalReturnCode("\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9);

struct Call {
  uint64_t target;  // Zero if the call is indirect.
};
using CodeBefore = std::array<uint8_t, 7>;

// Whether the bytes just before `address` can be a call instruction.
inline std::optional<Call> DecodeCallBefore(const CodeBefore& code, uint64_t address) {
  if (code[2] == 0xe8) {
    int32_t distance = 0;
    std::memcpy(&distance, &code[3], sizeof distance);
    return Call{address + distance};
  }
  for (size_t start = 0; start + 2 <= code.size(); ++start) {
    const unsigned mode = code[start + 1] >> 6U;
    const unsigned base = code[start + 1] & 7U;
    if (code[start] != 0xff || (code[start + 1] >> 3U & 7U) != 2) continue;
    const bool has_index = mode != 3 && base == 4;
    const bool is_absolute =
        mode == 0 && (base == 5 || (has_index && start == 0 && (code[2] & 7U) == 5));
    const size_t displacement = mode == 2 || is_absolute ? 4 : static_cast<size_t>(mode == 1);
    if (start + 2 + (has_index ? 1 : 0) + displacement == code.size()) return Call{0};
  }
  return std::nullopt;
}

using Prologue = std::array<uint8_t, 64>;

// What the first `sub $N, %rsp` takes for locals. Zero if there is none.
inline uint64_t LocalsIn(const Prologue& code) {
  for (size_t at = 0; at + 7 <= code.size(); ++at) {
    if (code[at] != 0x48 || (code[at + 1] | 2U) != 0x83 || code[at + 2] != 0xec) continue;
    int32_t bytes = static_cast<int8_t>(code[at + 3]);  // NOLINT(bugprone-signed-char-misuse)
    if (code[at + 1] == 0x81) std::memcpy(&bytes, &code[at + 3], sizeof bytes);
    return bytes > 0 ? bytes : 0;
  }
  return 0;
}

}  // namespace dowse::arch
