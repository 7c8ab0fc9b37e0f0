// arch/system_call.h for x86-64.
#pragma once

#include <linux/audit.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>

namespace dowse::arch {

// As a seccomp filter sees it.
inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;

// What libc's open, poll, select and epoll_wait may call. Newer CPUs have only openat and its like.
inline constexpr long kOpenCall = SYS_open;
inline constexpr long kPollCall = SYS_poll;
inline constexpr long kSelectCall = SYS_select;
inline constexpr long kEpollWaitCall = SYS_epoll_wait;

[[gnu::always_inline]] inline long EnterKernel(long number, const std::array<long, 6>& words) {
  register long fourth asm("r10") = words[3];
  register long fifth asm("r8") = words[4];
  register long sixth asm("r9") = words[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
}

}  // namespace dowse::arch
