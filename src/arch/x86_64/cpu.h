// arch/cpu.h for x86-64.
#pragma once

#include <emmintrin.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace dowse::arch {

inline constexpr std::string_view kName = "x86-64";
inline constexpr unsigned kUserAddressBits = 47;

inline constexpr size_t kSmallestPageBytes = 4 << 10;
inline constexpr size_t kLargestPageBytes = 4 << 10;

inline uintptr_t ThreadPointer() { return reinterpret_cast<uintptr_t>(__builtin_thread_pointer()); }

// Thread-local variables precede the thread pointer, which points to libc's descriptor.
inline constexpr bool kHasThreadLocalsBelow = true;

inline void SpinPause() { __builtin_ia32_pause(); }

// The compiler's own would only ask to read, unless built for a newer CPU. Older ones ignore this.
inline void PrefetchForWriting(const void* address) {
  asm volatile("prefetchw (%0)" : : "r"(address));
}

// The kernel offers this clock source only if the counter runs alike on all CPUs.
inline constexpr std::string_view kCycleCounterClockSource = "tsc";

inline uint64_t ReadCycleCounter() { return __builtin_ia32_rdtsc(); }

// Waits for earlier loads, which a bare counter read may overtake.
inline void AwaitEarlierInstructions() { __builtin_ia32_lfence(); }

// The counter is faster than anything that one thread can tell another.
inline void AwaitTickAfter(uint64_t /*ticks*/) {}

inline void CopyBytes(void* to, uintptr_t from, size_t bytes) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

// Copies 16 bytes, and returns how many come before the first NUL among them.
inline unsigned CopySixteenLetters(char* to, const char* from) {
  const __m128i letters = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), letters);
  return __builtin_ctz(_mm_movemask_epi8(_mm_cmpeq_epi8(letters, _mm_setzero_si128())) | 1 << 16);
}

// The CPU keeps its instructions in step with memory.
inline void SyncCode(uintptr_t /*start*/, size_t /*bytes*/) {}

// In r10, this tells the tracer that a fault is expected, and that r11 is where to go on.
inline constexpr uint64_t kRecoveryMark = 0x7265'766f'6365'7264;

// Another thread can protect a page just after the kernel has vouched for it. While dowse traces
// this thread, these two then fail instead of faulting.
inline std::optional<uintptr_t> LoadOrRecover(uintptr_t address) {
  uintptr_t value = 0;
  bool is_done = false;
  asm volatile(
      "leaq 1f(%%rip), %%r11\n movabsq %3, %%r10\n"
      "movq (%2), %0\n movb $1, %1\n"
      "1: xorl %%r10d, %%r10d"
      : "+r"(value), "+q"(is_done)
      : "r"(address), "i"(kRecoveryMark)
      : "r10", "r11", "cc", "memory");
  return is_done ? std::optional(value) : std::nullopt;
}

inline bool ReplaceOrRecover(uintptr_t address, uintptr_t from, uintptr_t to) {
  bool is_done = false;
  asm volatile(
      "leaq 1f(%%rip), %%r11\n movabsq %4, %%r10\n"
      "lock cmpxchgq %3, (%2)\n movb $1, %1\n"
      "1: xorl %%r10d, %%r10d"
      : "+&a"(from), "+&q"(is_done)
      : "r"(address), "r"(to), "i"(kRecoveryMark)
      : "r10", "r11", "cc", "memory");
  return is_done;
}

}  // namespace dowse::arch
