#include "ptrace/tracee.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>
#include <thread>

#include "arch/registers.h"
#include "process/facts.h"
#include "wire/attach_request.h"

namespace dowse::ptrace {
namespace {

using namespace std::chrono_literals;
using arch::TracedRegisters;

// The kernel's own results for a call that it will start again.
constexpr int64_t kRestart = -512;
constexpr int64_t kAlwaysRestart = -513;
constexpr int64_t kRestartWithoutHandler = -514;
constexpr int64_t kRestartWhereItWas = -516;

// The kernel resets the handler of a fault that is blocked.
constexpr uint64_t kFaults = 1U << (SIGSEGV - 1) | 1U << (SIGBUS - 1) | 1U << (SIGILL - 1) |
                             1U << (SIGFPE - 1) | 1U << (SIGTRAP - 1) | 1U << (SIGSYS - 1);

template <typename Address, typename Data>
long Ptrace(int request, pid_t tid, Address address, Data data) {
  return syscall(SYS_ptrace, request, tid, address, data);
}

// The signal and event of a stop; zero if none has come, and -1 if the thread has ended.
int TakeStop(pid_t tid, int options) {
  siginfo_t stop{};
  return waitid(P_PID, tid, &stop, WSTOPPED | __WALL | options) == 0 ? stop.si_status : -1;
}

bool WasWaiting(const TracedRegisters& registers) {
  const int64_t result = registers.result();
  return result == kRestart || result == kRestartWithoutHandler || result == kRestartWhereItWas;
}

// Where a call's result replaces its first argument, that must be read while the thread waits. Only
// a helper traces, and it has one thread.
std::map<pid_t, process::SyscallState>& NotedWaits() {
  static auto& waits = *new std::map<pid_t, process::SyscallState>;
  return waits;
}

void NoteWait(pid_t tid) {
  if (!arch::kLosesFirstArgument) return;
  if (const process::SyscallState wait = process::SyscallStateOf(tid, tid); wait.system_call >= 0)
    NotedWaits()[tid] = wait;
}

// Of the call that it is stopped in.
std::optional<uint64_t> FirstArgumentOf(pid_t tid, const TracedRegisters& now) {
  if (!arch::kLosesFirstArgument) return now.arguments()[0];
  const process::SyscallState& wait = NotedWaits()[tid];
  const bool is_same = wait.system_call == now.system_call() && wait.sp == now.sp() &&
                       wait.arguments[1] == now.arguments()[1];
  return is_same ? std::optional(wait.arguments[0]) : std::nullopt;
}

void RequestStop(pid_t tid) {
  NoteWait(tid);
  Ptrace(PTRACE_INTERRUPT, tid, 0L, 0L);
}

// epoll_wait and a few others fail even though no handler ran. If one does run, they still fail.
bool RestartIfInterrupted(pid_t tid) {
  TracedRegisters now = TracedRegisters::Of(tid);
  if (now.result() != -EINTR || now.system_call() == SYS_close) return true;
  const std::optional<uint64_t> first = FirstArgumentOf(tid, now);
  if (first) now.Repeat(kRestartWithoutHandler, *first);
  return now.WriteTo(tid);
}

bool HasHandler(pid_t tid, long signal) {
  return (process::StatusFile(tid).Number("SigCgt", 16) >> (signal - 1) & 1U) != 0;
}

}  // namespace

bool Trace(pid_t tid) {
  NoteWait(tid);
  return Ptrace(PTRACE_SEIZE, tid, 0L, long{PTRACE_O_TRACESYSGOOD}) == 0;
}

void GoOn(pid_t tid, bool is_in_stopped_process, bool follows_calls) {
  const int resume = follows_calls ? PTRACE_SYSCALL : PTRACE_CONT;
  Ptrace(is_in_stopped_process ? PTRACE_LISTEN : resume, tid, 0L, 0L);
}

bool PassStopOn(pid_t tid, bool follows_calls) {
  int status = 0;
  if (waitpid(tid, &status, WNOHANG | __WALL) != tid || !WIFSTOPPED(status)) return false;
  const long signal = WSTOPSIG(status);
  if (signal == (SIGTRAP | 0x80)) {
    // The kernel restarts a call only after a stop of another kind.
    if (TracedRegisters::Of(tid).result() == -EINTR) RequestStop(tid);
    GoOn(tid, /*is_in_stopped_process=*/false, follows_calls);
    return true;
  }
  // A call that we have stepped back to would start again even after a handler.
  if (!arch::kLosesFirstArgument || status >> 16 != 0 || !HasHandler(tid, signal))
    RestartIfInterrupted(tid);
  if (status >> 16 == PTRACE_EVENT_STOP) {
    GoOn(tid, signal != SIGTRAP, follows_calls);
  } else {
    Ptrace(follows_calls ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0L, signal);
  }
  return true;
}

Tracee::~Tracee() {
  if (!is_traced_) return;
  // Only in a stop for an interrupt does the kernel go on to restart the thread's wait.
  if (is_borrowed_ && Interrupt(Now() + kLongestStep)) {
    iovec vectors{saved_vectors_.data(), saved_vectors_.size()};
    Ptrace(PTRACE_SETREGSET, tid_, arch::VectorRegisterSet(), &vectors);
    Ptrace(PTRACE_SETSIGMASK, tid_, sizeof saved_mask_, &saved_mask_);
    if (WasWaiting(saved_) && FirstArgumentOf(tid_, saved_)) saved_.ResumeSleep();
    saved_.WriteTo(tid_);
    if (blank_top_ != 0) Write(blank_top_ - kMostSavedBytes, std::string(kMostSavedBytes, '\0'));
  }
  const bool stays_traced = siblings_ != nullptr && siblings_->are_traced();
  if (!is_stopped_) {
    if (stays_traced) siblings_->TakeRunning(tid_);
    return;
  }
  const long signal = DropPendingSample();
  if (!stays_traced) {
    Ptrace(PTRACE_DETACH, tid_, 0L, signal);
  } else if (signal == 0) {
    siblings_->TakeStopped(tid_, is_in_stopped_process_);
  } else {
    Ptrace(PTRACE_CONT, tid_, 0L, signal);
    siblings_->TakeRunning(tid_);
  }
}

// A CPU timer of the agent's can expire while we keep the thread busy, and its handler would end
// the thread's wait. Returns a signal of the program's, if one came first.
long Tracee::DropPendingSample() {
  const auto is_sample = [](const siginfo_t& signal) {
    return signal.si_signo == wire::kAgentSignal && signal.si_code == SI_TIMER;
  };
  std::array<siginfo_t, 16> pending{};
  __ptrace_peeksiginfo_args range{0, 0, pending.size()};
  while (WasWaiting(RegistersNow()) &&
         Ptrace(PTRACE_PEEKSIGINFO, tid_, &range, (pending = {}).data()) > 0 &&
         std::ranges::any_of(pending, is_sample)) {
    siginfo_t signal{};
    Ptrace(PTRACE_SYSCALL, tid_, 0L, 0L);
    const int stop = TakeStop(tid_, 0);
    if (stop < 0 || stop >> 8 != 0) return 0;
    // The signal was blocked, or its timer has gone. Detaching here would end the wait too.
    if (stop == (SIGTRAP | 0x80)) return Interrupt(Now() + kLongestStep), 0;
    Ptrace(PTRACE_GETSIGINFO, tid_, 0L, &signal);
    if (!is_sample(signal)) return stop;
  }
  return 0;
}

Status Tracee::Seize(Deadline deadline) {
  DOWSE_TRY(BeginSeizing());
  return FinishSeizing(deadline);
}

Status Tracee::BeginSeizing() {
  if ((siblings_ == nullptr || !siblings_->Yield(tid_)) && !Trace(tid_)) {
    if (errno == ESRCH) return absl::UnavailableError("its threads end too quickly. Try again");
    return absl::PermissionDeniedError(MessageOf(SystemError("cannot ptrace it")) +
                                       ". Check for a security module or a seccomp filter");
  }
  is_traced_ = true;
  RequestStop(tid_);
  return {};
}

Status Tracee::FinishSeizing(Deadline deadline) {
  if (!AwaitInterrupt(deadline))
    return absl::DeadlineExceededError(
        "it is frozen or in an uninterruptible wait. Try again later");
  saved_ = RegistersNow();
  RepeatCutRead();
  return {};
}

// A stop ends a long read of zeros or random bytes early. Nothing is lost by reading them again.
void Tracee::RepeatCutRead() {
  const std::set endless{makedev(1, 5), makedev(1, 7), makedev(1, 8), makedev(1, 9)};
  const bool is_read = saved_.system_call() == SYS_read;
  const std::array<uint64_t, 4> arguments = saved_.arguments();
  if (arch::kLosesFirstArgument || saved_.result() <= 0 ||
      static_cast<uint64_t>(saved_.result()) >= arguments[is_read ? 2 : 1] ||
      (!is_read && saved_.system_call() != SYS_getrandom))
    return;
  struct stat file {};
  if (is_read && (stat(fmt::format("/proc/{}/fd/{}", tid_, arguments[0]).c_str(), &file) != 0 ||
                  !S_ISCHR(file.st_mode) || !endless.contains(file.st_rdev)))
    return;
  saved_.Repeat(kAlwaysRestart, arguments[0]);
  saved_.WriteTo(tid_);
}

// Passes signals on. A stop of the whole process is resumed too; detaching puts it back.
Tracee::Stop Tracee::Poll(int resume_request) {
  const int stop = TakeStop(tid_, WNOHANG);
  if (stop <= 0) return stop == 0 ? Stop::kNone : Stop::kGone;
  long signal = stop & 0xff;
  is_stopped_ = true;
  if (signal == (SIGTRAP | 0x80)) return Stop::kSystemCall;
  if (stop >> 8 == PTRACE_EVENT_STOP) {
    is_in_stopped_process_ = signal != SIGTRAP;
    return Stop::kInterrupt;
  }
  siginfo_t information{};
  Ptrace(PTRACE_GETSIGINFO, tid_, 0L, &information);
  if (is_borrowed_ && (kFaults >> (signal - 1) & 1U) != 0 && information.si_code > 0) {
    if (!RecoverFromFault()) return Stop::kFault;
    signal = 0;
  }
  // Any stop cancels a pending interrupt.
  if (resume_request == PTRACE_INTERRUPT) Ptrace(PTRACE_INTERRUPT, tid_, 0L, 0L);
  Ptrace(resume_request == PTRACE_SYSCALL ? PTRACE_SYSCALL : PTRACE_CONT, tid_, 0L, signal);
  is_stopped_ = false;
  return Stop::kNone;
}

bool Tracee::RecoverFromFault() {
  TracedRegisters now = RegistersNow();
  return now.SkipExpectedFault() && now.WriteTo(tid_);
}

// Waking from sleep takes longer than most steps do.
void Tracee::Pause(Deadline since) {
  if (siblings_ != nullptr) siblings_->Serve();
  if (Now() < since + 200us) return std::this_thread::yield();
  std::this_thread::sleep_for(Now() < since + 20ms ? 20us : 1ms);
}

Tracee::Stop Tracee::Await(int resume_request, Deadline deadline) {
  for (const Deadline start = Now();; Pause(start)) {
    const bool is_late = Now() > deadline;
    if (const Stop stop = Poll(resume_request); stop != Stop::kNone || is_late) return stop;
  }
}

bool Tracee::Interrupt(Deadline deadline) {
  Ptrace(PTRACE_INTERRUPT, tid_, 0L, 0L);
  if (is_stopped_) Resume();
  return AwaitInterrupt(deadline);
}

bool Tracee::AwaitInterrupt(Deadline deadline) {
  const Stop stop = Await(PTRACE_INTERRUPT, deadline);
  if (stop == Stop::kFault || stop == Stop::kSystemCall) return Interrupt(deadline);
  return stop == Stop::kInterrupt && RestartIfInterrupted(tid_);
}

void Tracee::Resume() {
  Ptrace(PTRACE_CONT, tid_, 0L, 0L);
  is_stopped_ = false;
}

TracedRegisters Tracee::RegistersNow() const { return TracedRegisters::Of(tid_); }

unwind::Registers Tracee::registers() const { return {saved_.values(), arch::kAllRegisters}; }

std::vector<uint64_t> Tracee::VectorRegisters() const {
  std::vector<uint64_t> words(kMostSavedBytes / 8);
  iovec vectors{words.data(), kMostSavedBytes};
  Ptrace(PTRACE_GETREGSET, tid_, arch::VectorRegisterSet(), &vectors);
  words.resize(vectors.iov_len / 8);
  return words;
}

process::SyscallState Tracee::LastCall() const {
  using State = process::SyscallState::State;
  return {WasWaiting(saved_) ? State::kBlocked : State::kRunnable, saved_.sp(), saved_.pc(),
          saved_.system_call(), saved_.arguments()};
}

bool Tracee::CanRunLibc(const process::Memory& memory) const {
  // The kernel would not know that it had to abort a restartable sequence.
  __ptrace_rseq_configuration area{};
  Ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid_, sizeof area, &area);
  const uint64_t descriptor =
      memory.Read<uint64_t>(area.rseq_abi_pointer + offsetof(rseq, rseq_cs)).value_or(0);
  const auto sequence = memory.Read<rseq_cs>(descriptor);
  if (sequence && saved_.pc() - sequence->start_ip < sequence->post_commit_offset) return false;
  const auto first_word = memory.Read<uint64_t>(saved_.thread_pointer());
  return arch::kHasThreadLocalsBelow ? first_word == saved_.thread_pointer()
                                     : first_word.has_value();
}

bool Tracee::MoveTo(uint64_t pc) {
  saved_.set_pc(pc);
  return saved_.WriteTo(tid_);
}

std::optional<std::vector<std::vector<sock_filter>>> Tracee::SeccompFilters() const {
  std::vector<std::vector<sock_filter>> filters;
  for (;;) {
    std::vector<sock_filter> filter(BPF_MAXINSNS);
    const long length = Ptrace(PTRACE_SECCOMP_GET_FILTER, tid_, filters.size(), filter.data());
    if (length < 0) return errno == ENOENT ? std::optional(filters) : std::nullopt;
    filter.resize(length);
    filters.push_back(std::move(filter));
  }
}

bool Tracee::Write(uint64_t address, std::string_view bytes) const {
  const iovec local{const_cast<char*>(bytes.data()), bytes.size()};
  const iovec remote{reinterpret_cast<void*>(address), bytes.size()};
  return process_vm_writev(tid_, &local, 1, &remote, 1, 0) == std::ssize(bytes);
}

std::optional<uint64_t> Tracee::WriteSignalFrame(uint64_t top) const {
  // The kernel restarts no call after a return from a signal.
  TracedRegisters restored = saved_;
  if (WasWaiting(saved_) || saved_.result() == kAlwaysRestart) restored.RewindSystemCall();
  const auto [address, bytes] =
      restored.ToSignalFrame(saved_vectors_, saved_mask_, signal_return_, top);
  return Write(address, bytes) ? std::optional(address) : std::nullopt;
}

bool Tracee::Jump(uint64_t pc, uint64_t sp, uint64_t argument) {
  TracedRegisters registers = saved_;
  registers.Jump(pc, sp, argument, signal_return_);
  return registers.WriteTo(tid_);
}

Status Tracee::Borrow(uint64_t signal_return, StackRoom room) {
  signal_return_ = signal_return;
  saved_vectors_.resize(kMostSavedBytes);
  iovec vectors{saved_vectors_.data(), saved_vectors_.size()};
  if (Ptrace(PTRACE_GETREGSET, tid_, arch::VectorRegisterSet(), &vectors) != 0 ||
      Ptrace(PTRACE_GETSIGMASK, tid_, sizeof saved_mask_, &saved_mask_) != 0)
    return absl::UnavailableError(MessageOf(SystemError("cannot read its registers")));
  saved_vectors_.resize(vectors.iov_len);

  if (room.is_below_stack_pointer)
    frame_ = WriteSignalFrame(saved_.sp() - arch::kRedZoneBytes).value_or(0);
  if (frame_ == 0 && room.blank_top != 0)
    frame_ = WriteSignalFrame(blank_top_ = room.blank_top).value_or(0);
  if (frame_ == 0)
    return absl::FailedPreconditionError("it has no stack room for the thread's saved state");
  is_borrowed_ = true;
  EndCall();
  const uint64_t mask = ~kFaults;
  Ptrace(PTRACE_SETSIGMASK, tid_, sizeof mask, &mask);
  return {};
}

// The thread sets out to return from the signal, and the call's number is changed on the way in.
long Tracee::SystemCall(long number, std::array<uint64_t, 6> arguments,
                        std::chrono::seconds patience) {
  const auto step = [&] {
    Stop stop = Stop::kInterrupt;
    while (stop == Stop::kInterrupt && Ptrace(PTRACE_SYSCALL, tid_, 0L, 0L) == 0) {
      is_stopped_ = false;
      stop = Await(PTRACE_SYSCALL, Now() + patience);
    }
    if (stop != Stop::kSystemCall) Abandon();
    return is_borrowed_;
  };
  if (!is_borrowed_ || !step()) return -ESRCH;
  TracedRegisters registers = RegistersNow();
  registers.ReplaceSystemCall(number, arguments, signal_return_);
  if (!registers.WriteTo(tid_) || !step()) return -ESRCH;
  return RegistersNow().result();
}

// The copy returns from a signal as the thread would, but by a frame of its own.
long Tracee::Fork() {
  const auto [address, bytes] = saved_.ToExitFrame(signal_return_, frame_);
  if (!is_borrowed_ || !Write(address, bytes)) return -EFAULT;
  return SystemCall(SYS_clone,
                    {CLONE_FILES | CLONE_PTRACE, arch::SignalFrame::AfterReturn(address)}, 25s);
}

bool Tracee::Call(uint64_t function, uint64_t argument, uint64_t stack_top) {
  const auto frame = WriteSignalFrame(stack_top);
  if (!is_borrowed_ || !frame || !Jump(function, *frame, argument)) return false;
  Resume();
  return true;
}

Result<bool> Tracee::RunUntil(const std::function<bool()>& is_done, Deadline deadline) {
  for (const Deadline start = Now(); !is_done() && Now() < deadline; Pause(start)) {
    const Stop stop = Poll(PTRACE_CONT);
    if (stop == Stop::kFault)
      return Error("the agent met a fault in it. Start it under `dowse run` instead");
    if (stop == Stop::kInterrupt) Resume();
    if (stop == Stop::kGone) break;
  }
  if (Interrupt(Now() + kLongestStep)) return is_done();
  Abandon();
  return absl::UnavailableError("the thread that dowse had chosen has ended. Try again");
}

uint64_t Tracee::StackPointerNow() const { return RegistersNow().sp(); }

bool Tracee::WaitsForLock() const {
  const TracedRegisters now = RegistersNow();
  return now.system_call() == SYS_futex && WasWaiting(now);
}

void Tracee::EndCall() {
  if (is_borrowed_) Jump(signal_return_, arch::SignalFrame::AfterReturn(frame_), 0);
}

}  // namespace dowse::ptrace
