// Decides whether a seccomp filter could make one of the agent's system calls fatal.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "arch/system_call.h"

namespace dowse::wire::seccomp {

// A test holds this list to what the agent really calls.
inline constexpr auto kAgentSystemCalls = std::to_array<uint32_t>(
    {SYS_clock_gettime, SYS_close,       SYS_connect,      SYS_faccessat,      SYS_fcntl,
     SYS_ftruncate,     SYS_futex,       SYS_geteuid,      SYS_getgid,         SYS_getpid,
     SYS_getppid,       SYS_getsockopt,  SYS_getdents64,   SYS_gettid,         SYS_ppoll,
     SYS_sched_yield,   SYS_sendto,      SYS_getuid,       SYS_kill,           SYS_madvise,
     SYS_memfd_create,  SYS_mmap,        SYS_mprotect,     SYS_mremap,         SYS_munmap,
     SYS_newfstatat,    SYS_openat,      SYS_pidfd_open,   SYS_prctl,          SYS_pread64,
     SYS_prlimit64,     SYS_read,        SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
     SYS_sendmsg,       SYS_sigaltstack, SYS_socket,       SYS_timer_create,   SYS_timer_delete,
     SYS_timer_settime});

// What an attach adds: the loader and the allocators of several releases while they load the agent,
// and the kernel when it resumes the thread's wait. A test holds this list to a trace as well.
inline constexpr auto kAttachSystemCalls =
    std::to_array<uint32_t>({SYS_brk, arch::kOpenCall, SYS_fstat, SYS_getcpu, SYS_getrandom,
                             SYS_restart_syscall, SYS_sched_getaffinity});

// What the filter's accumulator holds on reaching an instruction.
enum class Held : uint8_t { kUnreached, kNumber, kArchitecture, kAnything };

inline bool IsBearable(uint32_t verdict, uint32_t number) {
  const uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
  const bool may_fail = number != SYS_rt_sigreturn && number != SYS_rt_sigprocmask &&
                        number != SYS_clock_gettime && number != SYS_close &&
                        number != SYS_restart_syscall;
  // A filter can also feign success, with an errno of zero.
  return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
         (action == SECCOMP_RET_ERRNO && may_fail && (verdict & SECCOMP_RET_DATA) != 0);
}

inline bool Holds(const sock_filter& jump, uint32_t value) {
  switch (BPF_OP(jump.code)) {
    case BPF_JEQ:
      return value == jump.k;
    case BPF_JGT:
      return value > jump.k;
    case BPF_JGE:
      return value >= jump.k;
    default:
      return (value & jump.k) != 0;
  }
}

inline Held After(const sock_filter& instruction) {
  if (instruction.code != (BPF_LD | BPF_W | BPF_ABS)) return Held::kAnything;
  if (instruction.k == offsetof(seccomp_data, nr)) return Held::kNumber;
  return instruction.k == offsetof(seccomp_data, arch) ? Held::kArchitecture : Held::kAnything;
}

// Jumps only go forwards, so one pass follows every way that the call's arguments could lead.
inline bool Spares(std::span<const sock_filter> filter, uint32_t number) {
  std::array<Held, BPF_MAXINSNS> held{Held::kAnything};
  for (size_t at = 0; at < filter.size(); ++at) {
    const auto go = [&](size_t skipped, Held value) {
      if (at + 1 + skipped >= filter.size()) return;
      Held& there = held[at + 1 + skipped];
      there = there == Held::kUnreached || there == value ? value : Held::kAnything;
    };
    const sock_filter& instruction = filter[at];
    if (held[at] == Held::kUnreached) continue;
    if (BPF_CLASS(instruction.code) == BPF_RET) {
      if (BPF_RVAL(instruction.code) != BPF_K || !IsBearable(instruction.k, number)) return false;
    } else if (BPF_CLASS(instruction.code) != BPF_JMP) {
      go(0, After(instruction));
    } else if (BPF_OP(instruction.code) == BPF_JA) {
      go(instruction.k, held[at]);
    } else {
      const bool is_known = held[at] != Held::kAnything && BPF_SRC(instruction.code) == BPF_K;
      const bool holds =
          Holds(instruction, held[at] == Held::kNumber ? number : arch::kAuditArchitecture);
      if (!is_known || holds) go(instruction.jt, held[at]);
      if (!is_known || !holds) go(instruction.jf, held[at]);
    }
  }
  return true;
}

inline bool SparesAgent(std::span<const sock_filter> filter) {
  return std::ranges::all_of(kAgentSystemCalls,
                             [filter](uint32_t number) { return Spares(filter, number); });
}

inline bool SparesAttach(std::span<const sock_filter> filter) {
  return SparesAgent(filter) && std::ranges::all_of(kAttachSystemCalls, [filter](uint32_t number) {
           return Spares(filter, number);
         });
}

}  // namespace dowse::wire::seccomp
