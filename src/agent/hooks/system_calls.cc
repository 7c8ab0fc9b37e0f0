// Raw system calls, by which a program may enter a sandbox or go round the other hooks.
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cstdarg>

#include "agent/attach/requests.h"
#include "agent/hooks/locks.h"
#include "agent/hooks/mappings.h"
#include "agent/hooks/seccomp_filter.h"
#include "agent/lifecycle.h"
#include "agent/linking/next_function.h"
#include "agent/sampling/cpu_sampler.h"
#include "agent/state.h"
#include "agent/transport/scoped_writer.h"

namespace dowse::agent {
namespace {

using SystemCallArguments = std::array<long, 6>;

enum class Restriction : uint8_t { kNone, kSystemCalls, kSystemCallsAndClock, kClock };

Restriction RestrictionOf(long number, const SystemCallArguments& arguments) {
  const auto first = static_cast<int>(arguments[0]);
  const auto second = static_cast<int>(arguments[1]);
  // Libraries probe for seccomp with arguments that must fail.
  if (number == SYS_seccomp) {
    if (first == SECCOMP_SET_MODE_FILTER && MayKillAgent(arguments[2]))
      return Restriction::kSystemCalls;
    if (first == SECCOMP_SET_MODE_STRICT && second == 0) return Restriction::kSystemCallsAndClock;
  } else if (number == SYS_prctl && first == PR_SET_SECCOMP) {
    if (second == SECCOMP_MODE_FILTER && MayKillAgent(arguments[2]))
      return Restriction::kSystemCalls;
    if (second == SECCOMP_MODE_STRICT) return Restriction::kSystemCallsAndClock;
  } else if (number == SYS_prctl && first == PR_SET_TSC && second == PR_TSC_SIGSEGV) {
    return Restriction::kClock;
  }
  return Restriction::kNone;
}

// From now on the agent makes no system call at all.
void EnterSandbox() {
  constexpr uint32_t kLaterThreads = 256;
  constexpr uint32_t kSpareRings = 32;
  if (MayCallKernel()) WithdrawReadyMarker();
  if (MayCallKernel() && JoinSession()) {
    StopAllTimers();
    inherited.writers.Preallocate(kLaterThreads, kSpareRings);
    session.shared->header.sandboxed = 1;
  }
  inherited.sandboxed = true;
}

template <typename Call>
long WatchSystemCall(long number, const SystemCallArguments& arguments, Call call) {
  const Restriction restriction = RestrictionOf(number, arguments);
  if (restriction == Restriction::kNone) {
    const long result = call();
    if (number == SYS_rt_sigprocmask && result == 0) FollowSignalMask();
    if (number == SYS_prctl && static_cast<int>(arguments[0]) == PR_SET_NAME && result == 0) {
      RecordThreadName(pthread_self(), reinterpret_cast<const char*>(arguments[1]));
    }
    return result;
  }
  const bool was_sandboxed = !MayCallKernel();
  EnterSandbox();
  if (restriction != Restriction::kSystemCalls ||
      inherited.config.clock != wire::ClockKind::kCycleCounter) {
    StopRecording(wire::GaveUp::kClockDenied);
  }
  const long result = call();
  if (result < 0 && !was_sandboxed) inherited.sandboxed = false;
  return result;
}

}  // namespace
}  // namespace dowse::agent

namespace agent = dowse::agent;

extern "C" {

DOWSE_EXPORT long syscall(long number, ...) noexcept {
  va_list list;
  va_start(list, number);
  agent::SystemCallArguments words;
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  const auto call = [&] {
    return DOWSE_NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  };
  // A clone that is given a new stack, or a vfork, cannot return through a frame of ours, but it
  // could not have returned into its caller either.
  if (number == SYS_execve || number == SYS_execveat) {
    const agent::ExecGuard guard;
    return call();
  }
  if (number == SYS_futex && agent::WatchesLocks())
    return agent::WatchFutex(words, dowse::arch::ThisFrame());
  if (number != SYS_mmap && number != SYS_munmap && number != SYS_mremap)
    return agent::WatchSystemCall(number, words, call);
  const uint64_t since = agent::BeforeMappingCall();
  const long result = call();
  agent::AfterMappingCall(number, words, result, since, dowse::arch::ThisFrame());
  return result;
}

DOWSE_EXPORT int prctl(int option, ...) noexcept {
  va_list list;
  va_start(list, option);
  agent::SystemCallArguments words{option};
  for (size_t i = 1; i < 5; ++i) words[i] = va_arg(list, long);
  va_end(list);
  return static_cast<int>(agent::WatchSystemCall(SYS_prctl, words, [&] {
    return DOWSE_NEXT(prctl)(option, words[1], words[2], words[3], words[4]);
  }));
}

}  // extern "C"
