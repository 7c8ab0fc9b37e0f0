// The unwinder's knowledge of x86-64. Registers have their DWARF numbers.
#pragma once

#include <cstdint>
#include <string_view>

namespace dowse::unwind {

inline constexpr unsigned kFp = 6;
inline constexpr unsigned kSp = 7;
inline constexpr unsigned kPc = 16;
inline constexpr unsigned kRegisterCount = 17;
inline constexpr uint32_t kCalleeSaved = 1U << 3U | 1U << kFp | 0xfU << 12U;

// How glibc's __start_context begins: mov %rbx, %rsp.
inline constexpr std::string_view kContextStartCode = "\x48\x89\xdc";

}  // namespace dowse::unwind
