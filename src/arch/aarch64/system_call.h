// arch/system_call.h for AArch64.
#pragma once

#include <linux/audit.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>

namespace dowse::arch {

// As a seccomp filter sees it.
inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_AARCH64;

// What libc's open, poll, select and epoll_wait call.
inline constexpr long kOpenCall = SYS_openat;
inline constexpr long kPollCall = SYS_ppoll;
inline constexpr long kSelectCall = SYS_pselect6;
inline constexpr long kEpollWaitCall = SYS_epoll_pwait;

[[gnu::always_inline]] inline long EnterKernel(long number, const std::array<long, 6>& words) {
  const auto [word0, word1, word2, word3, word4, word5] = words;
  register long call asm("x8") = number;
  register long first asm("x0") = word0;
  register long second asm("x1") = word1;
  register long third asm("x2") = word2;
  register long fourth asm("x3") = word3;
  register long fifth asm("x4") = word4;
  register long sixth asm("x5") = word5;
  // The kernel changes the number when it resumes a sleep.
  asm volatile("svc 0"
               : "+r"(first), "+r"(call)
               : "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth)
               : "memory");
  return first;
}

}  // namespace dowse::arch
