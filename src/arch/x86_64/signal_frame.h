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
#include <string_view>

#include "arch/load.h"
#include "arch/registers.h"

namespace dowse::arch {

inline constexpr size_t kSignalContextBytes = offsetof(ucontext_t, uc_sigmask);

// `load` reads a word of the ucontext at `context`, which may be in a copy of a stack.
template <typename LoadWord>
FrameRegisters InterruptedBy(uintptr_t context, LoadWord load) {
  const uintptr_t saved = context + offsetof(ucontext_t, uc_mcontext.gregs);
  return {load(saved + REG_RIP * sizeof(greg_t)), load(saved + REG_RSP * sizeof(greg_t)),
          load(saved + REG_RBP * sizeof(greg_t))};
}

inline FrameRegisters InterruptedBy(const ucontext_t& context) {
  return InterruptedBy(reinterpret_cast<uintptr_t>(&context), Load<>);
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

// Returns the mask of the registers that it filled in.
inline uint32_t CopyRegisters(const ucontext_t& context, RegisterValues& registers) {
  static constexpr std::array<int, kRegisterCount> kPlaces = {
      REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
      REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  for (size_t i = 0; i < registers.size(); ++i)
    registers[i] = context.uc_mcontext.gregs[kPlaces[i]];
  return kAllRegisters;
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

}  // namespace dowse::arch
