#include "ptrace/blocked_call.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "arch/system_call.h"

namespace dowse::ptrace {

bool WouldBeCutShort(const process::SyscallState& wait) {
  constexpr auto kTransfers = std::to_array<long>(
      {SYS_write, SYS_writev, SYS_pwritev2, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_recvmmsg,
       SYS_sendfile, SYS_splice, SYS_vmsplice, SYS_close});
  return std::ranges::count(kTransfers, wait.system_call) != 0 ||
         (wait.system_call == SYS_recvfrom && (wait.arguments[3] & MSG_WAITALL) != 0) ||
         (wait.system_call == SYS_recvmsg && (wait.arguments[2] & MSG_WAITALL) != 0);
}

bool RestartsByItself(const process::SyscallState& wait) {
  constexpr auto kCalls = std::to_array<long>(
      {SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, arch::kPollCall, SYS_ppoll, arch::kSelectCall,
       SYS_pselect6, SYS_wait4, SYS_waitid, SYS_restart_syscall});
  return std::ranges::count(kCalls, wait.system_call) != 0;
}

}  // namespace dowse::ptrace
