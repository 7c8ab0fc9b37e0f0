// The agent's knowledge of x86-64: registers, frames and relocations.
#pragma once

#include <elf.h>
#include <emmintrin.h>

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <optional>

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

// If the registers are as the kernel sets them on entering a handler, what that handler
// interrupted.
inline const ucontext_t* BelowUnstartedHandler(const ucontext_t& context) {
  constexpr greg_t kKernelContextBytes = kSignalContextBytes + 8;
  const auto& saved = context.uc_mcontext.gregs;
  const bool is_entry = saved[REG_RAX] == 0 && saved[REG_RDX] == saved[REG_RSP] + 8 &&
                        saved[REG_RSI] == saved[REG_RDX] + kKernelContextBytes &&
                        saved[REG_RDI] > 0 && saved[REG_RDI] < NSIG;
  return is_entry ? reinterpret_cast<const ucontext_t*>(saved[REG_RDX]) : nullptr;
}

// Makes a wait that the present signal ended with EINTR start again. The kernel has overwritten the
// call's number, so that is read from the instruction that loaded it. Returns whether the thread
// was in a system call.
inline bool RestartInterruptedWait(ucontext_t& context) {
  constexpr uint16_t kSystemCall = 0x050f;
  constexpr uint8_t kLoadNumber = 0xb8;
  constexpr uint16_t kLoadZero = 0xc031;
  constexpr uintptr_t kFarthestLoad = 48;
  constexpr auto kWaits = std::to_array<uint32_t>(
      {SYS_poll,          SYS_ppoll,           SYS_select,    SYS_pselect6,        SYS_epoll_wait,
       SYS_epoll_pwait,   SYS_epoll_pwait2,    SYS_nanosleep, SYS_clock_nanosleep, SYS_pause,
       SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_futex,     SYS_accept,          SYS_accept4,
       SYS_recvfrom,      SYS_recvmsg,         SYS_recvmmsg,  SYS_msgrcv,          SYS_semtimedop,
       SYS_readv});
  auto& saved = context.uc_mcontext.gregs;
  const auto pc = static_cast<uintptr_t>(saved[REG_RIP]);
  // The instruction leaves its own end in rcx. The kernel restarts some calls by itself.
  if (saved[REG_RCX] == saved[REG_RIP] + 2) return Load<uint16_t>(pc) == kSystemCall;
  if (saved[REG_RCX] != saved[REG_RIP] || saved[REG_RAX] != -EINTR) return false;
  for (uintptr_t at = pc - 4; at >= pc - kFarthestLoad; --at) {
    const bool is_read = at == pc - 4 && Load<uint16_t>(at) == kLoadZero;
    if (!is_read && (Load<uint8_t>(at) != kLoadNumber ||
                     std::ranges::count(kWaits, Load<uint32_t>(at + 1)) == 0))
      continue;
    saved[REG_RAX] = is_read ? SYS_read : Load<uint32_t>(at + 1);
    saved[REG_RIP] -= 2;
    break;
  }
  return true;
}

inline constexpr size_t kRedZoneBytes = 128;

// These two return the mask of the registers that they filled in.
inline uint32_t CopyRegisters(const ucontext_t& context,
                              std::array<uint64_t, wire::kRegisterCount>& registers) {
  static constexpr std::array<int, wire::kRegisterCount> kPlaces = {
      REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
      REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  for (size_t i = 0; i < registers.size(); ++i)
    registers[i] = context.uc_mcontext.gregs[kPlaces[i]];
  return (1U << wire::kRegisterCount) - 1;
}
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

// Copies 16 bytes, and returns how many come before the first NUL among them.
inline unsigned CopySixteenLetters(char* to, const char* from) {
  const __m128i letters = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), letters);
  return __builtin_ctz(_mm_movemask_epi8(_mm_cmpeq_epi8(letters, _mm_setzero_si128())) | 1 << 16);
}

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
      : "r"(address), "i"(wire::kRecoveryMark)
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
      : "r"(address), "r"(to), "i"(wire::kRecoveryMark)
      : "r10", "r11", "cc", "memory");
  return is_done;
}

inline uintptr_t ThreadPointer() { return reinterpret_cast<uintptr_t>(__builtin_thread_pointer()); }

inline bool StoresSymbolAddress(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT ||
         (type == R_X86_64_64 && relocation.r_addend == 0);
}

}  // namespace dowse::agent
