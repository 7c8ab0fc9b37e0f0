// Calls that change what the agent may do or should say: exits, names, loads and sandboxes.
#include <dlfcn.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdlib>

#include "agent/hooks_mappings.h"
#include "agent/lifecycle.h"
#include "agent/next_function.h"
#include "agent/scoped_lane.h"
#include "agent/seccomp_filter.h"
#include "agent/state.h"
#include "agent/summons.h"
#include "agent/time_sampler.h"

namespace dowse::agent {
namespace {

using Arguments = std::array<long, 6>;

enum class Restriction : uint8_t { kNone, kSystemCalls, kSystemCallsAndClock, kClock };

Restriction RestrictionOf(long number, const Arguments& arguments) {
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
    lineage.lanes.Stock(kLaterThreads, kSpareRings);
    session.shared->header.sandboxed = 1;
  }
  lineage.sandboxed = true;
}

void NoteBypass() {
  if (IsRecording()) session.shared->header.bypasses_hooks = 1;
}

template <typename Call>
long Supervise(long number, const Arguments& arguments, Call call) {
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
      lineage.config.clock != wire::ClockKind::kCycleCounter) {
    StopRecording(wire::GaveUp::kClockDenied);
  }
  const long result = call();
  if (result < 0 && !was_sandboxed) lineage.sandboxed = false;
  return result;
}

}  // namespace
}  // namespace dowse::agent

namespace agent = dowse::agent;

extern "C" {

DOWSE_EXPORT long syscall(long number, ...) noexcept {
  va_list list;
  va_start(list, number);
  agent::Arguments words;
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
  if (number != SYS_mmap && number != SYS_munmap && number != SYS_mremap)
    return agent::Supervise(number, words, call);
  const uint64_t since = agent::BeforeMappingCall();
  const long result = call();
  agent::AfterMappingCall(number, words, result, since, __builtin_frame_address(0));
  return result;
}

DOWSE_EXPORT int prctl(int option, ...) noexcept {
  va_list list;
  va_start(list, option);
  agent::Arguments words{option};
  for (size_t i = 1; i < 5; ++i) words[i] = va_arg(list, long);
  va_end(list);
  return static_cast<int>(agent::Supervise(SYS_prctl, words, [&] {
    return DOWSE_NEXT(prctl)(option, words[1], words[2], words[3], words[4]);
  }));
}

DOWSE_EXPORT int pthread_setname_np(pthread_t thread, const char* name) noexcept {
  const int error = DOWSE_NEXT_OR(pthread_setname_np, ENOSYS)(thread, name);
  if (error == 0) agent::RecordThreadName(thread, name);
  return error;
}

// Unlike fork, it runs no handlers.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
DOWSE_EXPORT pid_t _Fork() noexcept {
  const pid_t pid = DOWSE_NEXT_OR(_Fork, -1)();
  if (pid == 0) agent::AfterForkInChild();
  return pid;
}

// The loader searches by its caller's address, so these two must end in a jump.
DOWSE_EXPORT void* dlopen(const char* path, int flags) noexcept {
  if ((flags & RTLD_DEEPBIND) != 0) agent::NoteBypass();
  return DOWSE_NEXT_OR(dlopen, nullptr)(path, flags);
}

DOWSE_EXPORT void* dlmopen(Lmid_t space, const char* path, int flags) noexcept {
  if (space != LM_ID_BASE || (flags & RTLD_DEEPBIND) != 0) agent::NoteBypass();
  return DOWSE_NEXT_OR(dlmopen, nullptr)(space, path, flags);
}

DOWSE_EXPORT void _exit(int code) {
  agent::NoteExit(code);
  DOWSE_NEXT(_exit)(code);
  __builtin_unreachable();
}

DOWSE_EXPORT void _Exit(int code) noexcept { _exit(code); }

// AddressSanitizer refuses to start behind another preloaded library unless it is told not to mind.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
DOWSE_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }

}  // extern "C"
