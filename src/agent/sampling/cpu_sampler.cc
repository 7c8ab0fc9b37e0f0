#include "agent/sampling/cpu_sampler.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/attach/requests.h"
#include "agent/lifecycle.h"
#include "agent/linking/next_function.h"
#include "agent/patching/trampolines.h"
#include "agent/stacks/stack_records.h"
#include "agent/transport/backpressure.h"
#include "agent/transport/scoped_writer.h"
#include "arch/signal_frame.h"

namespace dowse::agent {
namespace {

// The program's own SA_ONSTACK handlers run here too, if it has no signal stack.
constexpr size_t kSignalStackBytes = 8 << 20;
constexpr size_t kRoomyStackBytes = 32 << 10;
constexpr size_t kSmallestStackBytes = 6 << 10;

using Handler = void (*)(int, siginfo_t*, void*);
constinit std::atomic<Handler> libcs_handler = nullptr;
constinit std::atomic<bool> has_small_stack = false;
constinit std::array<int, wire::kMaxRings> join_timers{};
constinit std::atomic<size_t> join_timer_count = 0;
constinit int32_t join_timers_pid = 0;

void DeleteTimer(ThreadWriter& writer) {
  if (const int timer = writer.timer.exchange(0)) SystemCall(SYS_timer_delete, timer - 1);
}

// The first sample comes at the first tick, so that even a short thread has a chance of one.
void SetTimer(ThreadWriter& writer, bool runs) {
  constexpr long kSecond = 1'000'000'000;
  const long period = runs ? inherited.config.cpu_period_ns : 0;
  const itimerspec times{{period / kSecond, period % kSecond}, {0, std::min(period, 100'000L)}};
  writer.is_timer_paused = !runs;
  writer.sampled_cpu_ns = ReadCpuClock(CLOCK_THREAD_CPUTIME_ID);
  SystemCall(SYS_timer_settime, writer.timer - 1, 0, &times, nullptr);
}

// Returning from the handler would undo the thread's new signal stack, and it blocks every signal.
void OnJoinTimer(ucontext_t& interrupted) {
  if (!JoinSession() || this_thread.time_writer == nullptr) return;
  stack_t stack{};
  SystemCall(SYS_sigaltstack, nullptr, &stack);
  if (stack.ss_sp == this_thread.signal_stack)
    interrupted.uc_stack = {stack.ss_sp, 0, stack.ss_size};
  SetTimer(*this_thread.time_writer, /*runs=*/true);
}

// Returns its id, or an error below zero.
long CreateTimer(int32_t tid) {
  constexpr clockid_t kThreadSchedulerClock = 6;
  sigevent event{};
  event.sigev_signo = kSampleSignal;
  event.sigev_notify = SIGEV_THREAD_ID;
  event._sigev_un._tid = tid;
  int timer = 0;
  const long error = SystemCall(SYS_timer_create, ~tid * 8 | kThreadSchedulerClock, &event, &timer);
  return error != 0 ? error : timer;
}

void SetJoinTimer(int32_t tid, long after_cpu_ns) {
  const long timer = join_timer_count < join_timers.size() ? CreateTimer(tid) : -1;
  if (timer < 0) return;
  join_timers[join_timer_count] = static_cast<int>(timer);
  ++join_timer_count;
  const itimerspec once{{}, {0, after_cpu_ns}};
  SystemCall(SYS_timer_settime, timer, 0, &once, nullptr);
}

void OnSampleSignal(int signal, siginfo_t* information, void* context) {
  if (information->si_code == SI_TIMER && information->si_ptr != nullptr)
    return OnWakeSignal(*information, *static_cast<ucontext_t*>(context));
  if (information->si_code != SI_TIMER) {
    if (const Handler handler = libcs_handler) handler(signal, information, context);
    return;
  }
  if (!MayCallKernel()) return;
  WatchCollector();
  if (!IsRecording()) return StopAllTimers();
  if (this_thread.session_key != session.key)
    return OnJoinTimer(*static_cast<ucontext_t*>(context));
  ThreadWriter* writer = this_thread.time_writer;
  if (writer == nullptr || this_thread.is_joining || inherited.config.cpu_period_ns == 0) return;
  const uint64_t now = ReadCpuClock(CLOCK_THREAD_CPUTIME_ID);
  const uint64_t elapsed = now - std::exchange(writer->sampled_cpu_ns, now);
  if (writer->ring.control().is_muted.load(std::memory_order_relaxed) != 0) return;

  const ucontext_t* running = static_cast<ucontext_t*>(context);
  // A timer of the program's that fired on the same tick has not yet used any of this time.
  while (const ucontext_t* below = arch::BelowUnstartedHandler(*running)) running = below;
  FrameRegisters at = arch::InterruptedBy(*running);
  const uintptr_t leaf = OutOfTrampoline(at.pc++);  // The walker steps back from every address.
  if (inherited.config.leaf_only != 0
          ? WriteAddresses(*writer, {&leaf, 1}, /*was_interrupted=*/true)
          : WriteSampleStack(*writer, at, running)) {
    WriteRecord(*writer, wire::RecordKind::kCpuSample, wire::CpuSampleRecord{.cpu_ns = elapsed});
  }
}

std::byte* SignalStackOf(ThreadWriter& writer) {
  if (*writer.signal_stack != nullptr) return *writer.signal_stack;
  auto* guard = MapPrivate<std::byte>(PageBytes() + kSignalStackBytes);
  if (guard == nullptr) return nullptr;
  SystemCall(SYS_mprotect, guard, PageBytes(), PROT_NONE);
  return *writer.signal_stack = guard + PageBytes();
}

void KeepOutOfHandlersOnSignalStacks() {
  for (int signal = 1; signal < NSIG; ++signal) {
    SignalAction action = ExchangeSignalAction(signal, nullptr);
    action.mask |= kSampleSignalBit;
    if ((action.flags & SA_ONSTACK) != 0) ExchangeSignalAction(signal, &action);
  }
}

}  // namespace

uint64_t ReadCpuClock(clockid_t clock) {
  timespec time{};
  SystemCall(SYS_clock_gettime, clock, &time);
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

void ClaimSampleSignal() {
  constexpr uint64_t kHasSignalReturn = 0x04000000;
  const SignalAction ours{
      reinterpret_cast<uintptr_t>(OnSampleSignal),
      SA_SIGINFO | SA_ONSTACK | SA_RESTART | (arch::SignalReturn() != 0 ? kHasSignalReturn : 0),
      arch::SignalReturn(), UINT64_MAX};
  const SignalAction before = ExchangeSignalAction(kSampleSignal, nullptr);
  if (before.handler == ours.handler) return;
  if ((before.flags & SA_SIGINFO) != 0) libcs_handler = reinterpret_cast<Handler>(before.handler);
  ExchangeSignalAction(kSampleSignal, &ours);
}

void StartSamplingThread() {
  if (!IsSessionsOwnProcess()) return;
  ThreadWriter* writer = this_thread.time_writer != nullptr
                             ? this_thread.time_writer
                             : inherited.writers.Acquire(/*may_map=*/true);
  if (writer == nullptr || !AnnounceThread(*writer)) return;
  ClaimSampleSignal();
  DeleteTimer(*writer);  // Of the thread that had the writer before.
  const long timer = CreateTimer(OwnTid());
  if (timer < 0) {
    writer->shared->header.timer_error = -timer;
    return;
  }
  writer->timer_pid = session.pid;
  writer->timer = timer + 1;
  writer->is_timer_paused = true;
  this_thread.time_writer = writer;
  FollowSignalStack();
  FollowSignalMask();
}

void SetJoinTimers() {
  ClaimSampleSignal();
  join_timers_pid = session.pid;
  const int32_t own_tid = OwnTid();
  const ScopedDescriptor tasks(
      SystemCall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) std::array<char, 512> entries;
  for (long bytes = 0;
       (bytes = SystemCall(SYS_getdents64, tasks.get(), entries.data(), entries.size())) > 0;) {
    for (const char* at = entries.data(); at < entries.data() + bytes;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(at);
      at += entry.d_reclen;
      int32_t tid = 0;
      for (const char* digit = entry.d_name; *digit >= '0'; ++digit) tid = tid * 10 + *digit - '0';
      if (tid != 0 && tid != own_tid) SetJoinTimer(tid, 100'000);
    }
  }
  // This thread may have been taken out of a wait, and must be back in it before the timer fires.
  SetJoinTimer(own_tid, 2'000'000);
}

void StopAllTimers() {
  // Timers are not inherited, and in a child their ids may be the program's.
  const long pid = SystemCall(SYS_getpid);
  for (size_t left = join_timer_count.exchange(0); left != 0 && pid == join_timers_pid; --left)
    SystemCall(SYS_timer_delete, join_timers[left - 1]);
  inherited.writers.ForEach([pid](ThreadWriter& writer) {
    if (writer.timer_pid != pid) writer.timer = 0;
    DeleteTimer(writer);
  });
}

void FollowSignalStack() {
  ThreadWriter* writer = this_thread.time_writer;
  if (writer == nullptr || this_thread.session_key != session.key || !IsSessionsOwnProcess())
    return;
  stack_t stack{};
  SystemCall(SYS_sigaltstack, nullptr, &stack);
  if ((stack.ss_flags & SS_DISABLE) != 0 || stack.ss_sp == this_thread.signal_stack) {
    stack = {SignalStackOf(*writer), 0, kSignalStackBytes};
    if (stack.ss_sp != nullptr && SystemCall(SYS_sigaltstack, &stack, nullptr) == 0)
      this_thread.signal_stack = stack.ss_sp;
  } else if (stack.ss_size < kSmallestStackBytes) {
    DeleteTimer(*writer);
  } else if (stack.ss_size < kRoomyStackBytes && !has_small_stack.exchange(true)) {
    KeepOutOfHandlersOnSignalStacks();
  }
}

// A blocked sample would be seen by a wait, or would charge its time to whoever unblocks it.
void FollowSignalMask() {
  ThreadWriter* writer = this_thread.time_writer;
  if (writer == nullptr || this_thread.session_key != session.key || !IsSessionsOwnProcess())
    return;
  uint64_t blocked = 0;
  SystemCall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &blocked, sizeof blocked);
  const bool may_run = (blocked & kSampleSignalBit) == 0;
  if (may_run == writer->is_timer_paused) SetTimer(*writer, may_run);
}

bool HasSmallSignalStack() { return has_small_stack; }

}  // namespace dowse::agent
