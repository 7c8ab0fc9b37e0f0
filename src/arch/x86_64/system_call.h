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
  // Copied first, since any call after the next lines could overwrite those registers.
  const long word0 = words[0], word1 = words[1], word2 = words[2];  // NOLINT(*-isolate-declaration)
  const long word3 = words[3], word4 = words[4], word5 = words[5];  // NOLINT(*-isolate-declaration)
  register long fourth asm("r10") = word3;
  register long fifth asm("r8") = word4;
  register long sixth asm("r9") = word5;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(word0), "S"(word1), "d"(word2), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
}

}  // namespace dowse::arch
