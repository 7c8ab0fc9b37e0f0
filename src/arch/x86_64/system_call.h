// arch/system_call.h for x86-64.
#pragma once

#include <linux/audit.h>
#include <poll.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <type_traits>

namespace dowse::arch {

// As a seccomp filter sees it.
inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;

// What libc's poll, select and epoll_wait may call. Newer CPUs have only ppoll and its like.
inline constexpr long kPollCall = SYS_poll;
inline constexpr long kSelectCall = SYS_select;
inline constexpr long kEpollWaitCall = SYS_epoll_wait;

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

inline long Poll(pollfd& wait, int milliseconds) {
  return SystemCall(SYS_poll, &wait, 1, milliseconds);
}

}  // namespace dowse::arch
