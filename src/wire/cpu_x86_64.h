// What agent and collector both need to know about x86-64.
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <type_traits>

namespace dowse::wire {

inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;

inline constexpr uint16_t kElfMachine = EM_X86_64;

// DWARF register numbers.
inline constexpr unsigned kFpRegister = 6;
inline constexpr unsigned kSpRegister = 7;
inline constexpr unsigned kPcRegister = 16;
inline constexpr uint32_t kWalkRegisters =
    1U << kFpRegister | 1U << kSpRegister | 1U << kPcRegister;
inline constexpr uint32_t kCalleeSavedRegisters = 1U << 3U | 1U << kFpRegister | 0xfU << 12U;

// In r10, this tells the tracer that a fault is expected, and that r11 is where to go on.
inline constexpr uint64_t kRecoveryMark = 0x7265'766f'6365'7264;

inline uint64_t ReadCycleCounter() { return __builtin_ia32_rdtsc(); }

// Waits for earlier loads, which a bare counter read may overtake.
inline void AwaitEarlierInstructions() { __builtin_ia32_lfence(); }

inline void SpinPause() { __builtin_ia32_pause(); }

// Returns -errno on failure. Unlike libc's wrappers, it leaves errno alone, is no cancellation
// point and cannot be interposed.
template <typename... Arguments>
inline long SystemCall(long number, Arguments... arguments) {
  [[maybe_unused]] const auto to_word = []<typename T>(T value) {
    if constexpr (std::is_null_pointer_v<T>) {
      return 0L;
    } else if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<long>(value);
    } else {
      return static_cast<long>(value);
    }
  };
  const std::array<long, 6> words{to_word(arguments)...};
  register long fourth asm("r10") = words[3];
  register long fifth asm("r8") = words[4];
  register long sixth asm("r9") = words[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
}

}  // namespace dowse::wire
