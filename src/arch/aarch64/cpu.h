// arch/cpu.h for AArch64.
#pragma once

#include <arm_neon.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace dowse::arch {

inline constexpr std::string_view kName = "AArch64";
inline constexpr unsigned kUserAddressBits = 48;

inline constexpr size_t kSmallestPageBytes = 4 << 10;
inline constexpr size_t kLargestPageBytes = 64 << 10;

inline uintptr_t ThreadPointer() { return reinterpret_cast<uintptr_t>(__builtin_thread_pointer()); }

// Thread-local variables follow two words at the thread pointer, and libc's descriptor precedes it.
inline constexpr bool kHasThreadLocalsBelow = false;

inline void SpinPause() { asm volatile("isb"); }

inline void PrefetchForWriting(const void* address) { __builtin_prefetch(address, 1); }

inline constexpr std::string_view kCycleCounterClockSource = "arch_sys_counter";

inline uint64_t ReadCycleCounter() {
  uint64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
}

// Waits for earlier loads, which a bare counter read may overtake.
inline void AwaitEarlierInstructions() { asm volatile("dsb ishld\n isb" ::: "memory"); }

// The counter may tick only every 40 ns. Whatever another thread sees of this one afterwards then
// has a later time.
inline void AwaitTickAfter(uint64_t ticks) {
  while (ReadCycleCounter() == ticks) continue;
}

inline void CopyBytes(void* to, uintptr_t from, size_t bytes) {
  auto* target = static_cast<uint8_t*>(to);
  const auto* source = reinterpret_cast<const volatile uint8_t*>(from);
  size_t at = 0;
  for (; at + 16 <= bytes; at += 16) {
    asm volatile("ldr q0, [%0, %2]\n str q0, [%1, %2]"
                 :
                 : "r"(from), "r"(to), "r"(at)
                 : "v0", "memory");
  }
  for (; at < bytes; ++at) target[at] = source[at];
}

// Copies 16 bytes, and returns how many come before the first NUL among them.
inline unsigned CopySixteenLetters(char* to, const char* from) {
  const uint8x16_t letters = vld1q_u8(reinterpret_cast<const uint8_t*>(from));
  vst1q_u8(reinterpret_cast<uint8_t*>(to), letters);
  const uint8x8_t nibbles = vshrn_n_u16(vreinterpretq_u16_u8(vceqzq_u8(letters)), 4);
  const uint64_t zeros = vget_lane_u64(vreinterpret_u64_u8(nibbles), 0);
  return zeros != 0 ? __builtin_ctzll(zeros) / 4 : 16;
}

// Makes instructions that were just written visible to all CPUs.
inline void SyncCode(uintptr_t start, size_t bytes) {
  __builtin___clear_cache(reinterpret_cast<char*>(start), reinterpret_cast<char*>(start + bytes));
}

// In x16, this tells the tracer that a fault is expected, and that x17 is where to go on.
inline constexpr uint64_t kRecoveryMark = 0x7265'766f'6365'7264;

// Another thread can protect a page just after the kernel has vouched for it. While dowse traces
// this thread, these two then fail instead of faulting.
inline std::optional<uintptr_t> LoadOrRecover(uintptr_t address) {
  uintptr_t value = 0;
  uintptr_t is_done = 0;
  asm volatile(
      "adr x17, 1f\n mov x16, %3\n"
      "ldr %0, [%2]\n mov %1, 1\n"
      "1: mov x16, 0"
      : "+&r"(value), "+&r"(is_done)
      : "r"(address), "r"(kRecoveryMark)
      : "x16", "x17", "memory");
  return is_done != 0 ? std::optional(value) : std::nullopt;
}

// All that was written before is visible to whoever reads the new value.
inline bool ReplaceOrRecover(uintptr_t address, uintptr_t from, uintptr_t to) {
  uintptr_t is_done = 0;
  asm volatile(
      "adr x17, 1f\n mov x16, %4\n"
      "2: ldaxr x15, [%1]\n cmp x15, %2\n b.ne 3f\n stlxr w15, %3, [%1]\n cbnz w15, 2b\n"
      "3: mov %0, 1\n"
      "1: mov x16, 0"
      : "+&r"(is_done)
      : "r"(address), "r"(from), "r"(to), "r"(kRecoveryMark)
      : "x15", "x16", "x17", "cc", "memory");
  return is_done != 0;
}

}  // namespace dowse::arch
