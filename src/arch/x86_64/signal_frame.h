// arch/signal_frame.h for x86-64.
#pragma once

#include <sys/syscall.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "arch/load.h"
#include "arch/registers.h"

namespace dowse::arch {

// From the stack pointer with which a handler returns.
inline constexpr size_t kSignalContextOffset = 0;
inline constexpr size_t kSignalContextBytes = offsetof(ucontext_t, uc_sigmask);

// Where a ucontext has a register.
inline size_t PlaceInContext(unsigned number) {
  static constexpr std::array<uint8_t, kRegisterCount> kPlaces = {
      REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
      REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  return offsetof(ucontext_t, uc_mcontext.gregs) + kPlaces[number] * sizeof(greg_t);
}

// `load` reads a word of the ucontext at `context`, which may be in a copy of a stack.
template <typename LoadWord>
FrameRegisters InterruptedBy(uintptr_t context, LoadWord load) {
  const uintptr_t saved = context + offsetof(ucontext_t, uc_mcontext.gregs);
  return {load(saved + REG_RIP * sizeof(greg_t)), load(saved + REG_RSP * sizeof(greg_t)),
          load(saved + REG_RBP * sizeof(greg_t))};
}

// Visits all that looks like a signal frame in a copy of a stack, with the offset of its saved pc.
template <typename Visit>
void ForEachSignalFrame(std::string_view stack, Visit visit) {
  constexpr uint64_t kUserSegments = 0x002b'0000'0000'0033;
  constexpr size_t kRegisters = offsetof(ucontext_t, uc_mcontext.gregs);
  const auto start = reinterpret_cast<uintptr_t>(stack.data());
  for (size_t at = 0; at + kRegisters + (REG_CSGSFS + 1) * sizeof(greg_t) <= stack.size();
       at += 8) {
    if (Load(start + at + kRegisters + REG_CSGSFS * sizeof(greg_t)) == kUserSegments)
      visit(at + kRegisters + REG_RIP * sizeof(greg_t), InterruptedBy(start + at, Load<>));
  }
}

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

namespace internal {

inline constexpr uintptr_t kFarthestLoad = 48;

inline bool IsWait(uint64_t number) {
  constexpr auto kWaits = std::to_array<uint64_t>(
      {SYS_poll,          SYS_ppoll,           SYS_select,    SYS_pselect6,        SYS_epoll_wait,
       SYS_epoll_pwait,   SYS_epoll_pwait2,    SYS_nanosleep, SYS_clock_nanosleep, SYS_pause,
       SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_futex,     SYS_accept,          SYS_accept4,
       SYS_recvfrom,      SYS_recvmsg,         SYS_recvmmsg,  SYS_msgrcv,          SYS_semtimedop,
       SYS_readv});
  return std::ranges::count(kWaits, number) != 0;
}

// The system call's number, if it was loaded from the stack into that register shortly before
// `end`.
inline std::optional<uint32_t> NumberOnStack(uintptr_t end, uint8_t target, uintptr_t sp,
                                             uintptr_t fp) {
  constexpr uint8_t kLoad = 0x8b;
  for (uintptr_t at = end - 3; at >= end - kFarthestLoad; --at) {
    const auto is_load = [&](uint8_t base) {
      return Load<uint8_t>(at) == kLoad && Load<uint8_t>(at + 1) == (0x40 | target << 3U | base);
    };
    const bool is_from_sp = is_load(4) && Load<uint8_t>(at + 2) == 0x24;
    // A push in between would have moved the stack pointer.
    if ((Load<uint8_t>(at) & 0xf8U) == 0x50) break;
    if (!is_from_sp && !is_load(5)) continue;
    const auto number =
        Load<uint32_t>(is_from_sp ? sp + Load<int8_t>(at + 3) : fp + Load<int8_t>(at + 2));
    if (number == SYS_read || IsWait(number)) return number;
    break;
  }
  return std::nullopt;
}

// The kernel has overwritten it, so it is read from where the code got it. That is a constant until
// glibc 2.40. Later, all waits share a function whose seventh argument it is. With threads, that
// function calls another, which ends in the system call.
inline std::optional<uint32_t> NumberOfWait(const FrameRegisters& at) {
  constexpr uint64_t kSharedCall = 0xc3'050f'0824'5c89;
  constexpr uint8_t kLoadNumber = 0xb8;
  constexpr uint16_t kLoadZero = 0xc031;
  constexpr uint8_t kResult = 0;
  constexpr uint8_t kSecondArgument = 6;
  if (Load(at.pc - 7) >> 8U == kSharedCall)
    return NumberOnStack(Load(at.sp) - 5, kSecondArgument, at.sp + 8, at.fp);
  if (Load<uint16_t>(at.pc - 4) == kLoadZero) return SYS_read;
  for (uintptr_t load = at.pc - 4; load >= at.pc - kFarthestLoad; --load) {
    if (Load<uint8_t>(load) == kLoadNumber && IsWait(Load<uint32_t>(load + 1)))
      return Load<uint32_t>(load + 1);
  }
  return NumberOnStack(at.pc - 2, kResult, at.sp, at.fp);
}

}  // namespace internal

inline constexpr bool kCanRestartWaits = true;

// Makes a wait that the present signal ended with EINTR start again. Returns whether the thread was
// in a system call.
inline bool RestartInterruptedWait(ucontext_t& context) {
  constexpr uint16_t kSystemCall = 0x050f;
  auto& saved = context.uc_mcontext.gregs;
  const FrameRegisters at = InterruptedBy(reinterpret_cast<uintptr_t>(&context), Load<>);
  // The instruction leaves its own end in rcx. The kernel restarts some calls by itself.
  if (saved[REG_RCX] == saved[REG_RIP] + 2) return Load<uint16_t>(at.pc) == kSystemCall;
  if (saved[REG_RCX] != saved[REG_RIP] || saved[REG_RAX] != -EINTR) return false;
  if (const auto number = internal::NumberOfWait(at)) {
    saved[REG_RAX] = *number;
    saved[REG_RIP] -= 2;
  }
  return true;
}

// The code that a handler returns to. Unwinders know it by its bytes, so it has no unwind rules.
inline uintptr_t SignalReturn() {
  uintptr_t address = 0;
  asm(".pushsection .text.dowse_signal_return, \"ax\"\n"
      "nop\n 1: movq $15, %%rax\n syscall\n"
      ".popsection\n"
      "leaq 1b(%%rip), %0"
      : "=r"(address));
  return address;
}

}  // namespace dowse::arch
