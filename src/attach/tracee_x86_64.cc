#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>
#include <thread>

#include "attach/target.h"
#include "attach/tracee.h"
#include "wire/cpu_x86_64.h"
#include "wire/order.h"

namespace dowse::attach {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kRedZoneBytes = 128;
constexpr uint64_t kSystemCallBytes = 2;
constexpr uint64_t kNoSystemCall = UINT64_MAX;
constexpr uint64_t kTrapAndDirectionFlags = 0x500;
constexpr auto kLongestStep = 2s;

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

int64_t ResultOf(const user_regs_struct& registers) {
  return registers.orig_rax != kNoSystemCall ? static_cast<int64_t>(registers.rax) : 0;
}

bool WasWaiting(const user_regs_struct& registers) {
  const int64_t result = ResultOf(registers);
  return result == kRestart || result == kRestartWithoutHandler || result == kRestartWhereItWas;
}

// ptrace's layout of the vector registers is a signal frame's, but for the kernel's marks. A frame
// has room for AMX tiles only if the thread uses them.
std::string AsInSignalFrame(std::string vectors) {
  constexpr size_t kMarksOffset = 464;
  constexpr size_t kInUseOffset = 512;
  constexpr unsigned kTileData = 18;
  uint64_t features = 0;
  uint64_t in_use = 0;
  std::memcpy(&features, &vectors[kMarksOffset], sizeof features);
  std::memcpy(&in_use, &vectors[kInUseOffset], sizeof in_use);
  if (((features & ~in_use) >> kTileData & 1U) != 0) {
    std::array<unsigned, 4> answer{};
    __cpuid_count(0xd, kTileData, answer[0], answer[1], answer[2], answer[3]);
    vectors.resize(answer[1]);
    features &= ~(uint64_t{1} << kTileData);
  }
  const uint32_t end_mark = FP_XSTATE_MAGIC2;
  const auto bytes = static_cast<uint32_t>(vectors.size());
  const _fpx_sw_bytes marks{FP_XSTATE_MAGIC1, static_cast<uint32_t>(bytes + sizeof end_mark),
                            features, bytes};
  std::memcpy(&vectors[kMarksOffset], &marks, sizeof marks);
  return vectors.append(reinterpret_cast<const char*>(&end_mark), sizeof end_mark);
}

ucontext_t ContextOf(user_regs_struct at, uint64_t mask, uint64_t vectors_address) {
  constexpr unsigned long kHasVectorsAndStackSegment = 7;
  if (WasWaiting(at) || ResultOf(at) == kAlwaysRestart) {
    at.rax = at.orig_rax;
    at.rip -= kSystemCallBytes;
  }
  const std::array<uint64_t, REG_CSGSFS + 1> values{at.r8,
                                                    at.r9,
                                                    at.r10,
                                                    at.r11,
                                                    at.r12,
                                                    at.r13,
                                                    at.r14,
                                                    at.r15,
                                                    at.rdi,
                                                    at.rsi,
                                                    at.rbp,
                                                    at.rbx,
                                                    at.rdx,
                                                    at.rax,
                                                    at.rcx,
                                                    at.rsp,
                                                    at.rip,
                                                    at.eflags,
                                                    at.cs | at.ss << 48U};
  ucontext_t context{.uc_flags = kHasVectorsAndStackSegment};
  context.uc_stack.ss_flags =
      SS_ONSTACK | SS_DISABLE;  // Invalid, so the signal stack is left alone.
  std::memcpy(context.uc_mcontext.gregs, values.data(), sizeof values);
  context.uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(vectors_address);
  context.uc_sigmask.__val[0] = mask;
  return context;
}

// epoll_wait and a few others fail even though no handler ran. If one does run, they still fail.
bool RestartIfInterrupted(pid_t tid) {
  user_regs_struct now{};
  Ptrace(PTRACE_GETREGS, tid, 0L, &now);
  if (ResultOf(now) != -EINTR || now.orig_rax == SYS_close) return true;
  now.rax = kRestartWithoutHandler;
  return Ptrace(PTRACE_SETREGS, tid, 0L, &now) == 0;
}

}  // namespace

bool Trace(pid_t tid) { return Ptrace(PTRACE_SEIZE, tid, 0L, long{PTRACE_O_TRACESYSGOOD}) == 0; }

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
    user_regs_struct now{};
    Ptrace(PTRACE_GETREGS, tid, 0L, &now);
    if (ResultOf(now) == -EINTR) Ptrace(PTRACE_INTERRUPT, tid, 0L, 0L);
    GoOn(tid, /*is_in_stopped_process=*/false, follows_calls);
    return true;
  }
  RestartIfInterrupted(tid);
  if (status >> 16 == PTRACE_EVENT_STOP) {
    GoOn(tid, signal != SIGTRAP, follows_calls);
  } else {
    Ptrace(follows_calls ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0L, signal);
  }
  return true;
}

Tracee::~Tracee() {
  // Only in a stop for an interrupt does the kernel go on to restart the thread's wait.
  if (is_borrowed_ && Interrupt(Now() + kLongestStep)) {
    iovec vectors{saved_vectors_.data(), saved_vectors_.size()};
    Ptrace(PTRACE_SETREGSET, tid_, NT_X86_XSTATE, &vectors);
    Ptrace(PTRACE_SETSIGMASK, tid_, sizeof saved_mask_, &saved_mask_);
    Ptrace(PTRACE_SETREGS, tid_, 0L, &saved_);
    if (blank_top_ != 0) Write(blank_top_ - kMostSavedBytes, std::string(kMostSavedBytes, '\0'));
  }
  const bool stays_traced = bystanders_ != nullptr && bystanders_->are_traced();
  if (!is_stopped_) {
    if (stays_traced) bystanders_->TakeRunning(tid_);
    return;
  }
  const long signal = DropPendingSample();
  if (!stays_traced) {
    Ptrace(PTRACE_DETACH, tid_, 0L, signal);
  } else if (signal == 0) {
    bystanders_->TakeStopped(tid_, is_in_stopped_process_);
  } else {
    Ptrace(PTRACE_CONT, tid_, 0L, signal);
    bystanders_->TakeRunning(tid_);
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
  if ((bystanders_ == nullptr || !bystanders_->Yield(tid_)) && !Trace(tid_)) {
    if (errno == ESRCH) return absl::UnavailableError("its threads end too quickly. Try again");
    return absl::PermissionDeniedError(MessageOf(SystemError("cannot ptrace it")) +
                                       ". Check for a security module or a seccomp filter");
  }
  if (!Interrupt(deadline))
    return absl::DeadlineExceededError(
        "it is frozen or in an uninterruptible wait. Try again later");
  saved_ = RegistersNow();
  RepeatCutRead();
  return {};
}

// A stop ends a long read of zeros or random bytes early. Nothing is lost by reading them again.
void Tracee::RepeatCutRead() {
  const std::set endless{makedev(1, 5), makedev(1, 7), makedev(1, 8), makedev(1, 9)};
  const bool is_read = saved_.orig_rax == SYS_read;
  if (ResultOf(saved_) <= 0 || saved_.rax >= (is_read ? saved_.rdx : saved_.rsi) ||
      (!is_read && saved_.orig_rax != SYS_getrandom))
    return;
  struct stat file {};
  if (is_read && (stat(fmt::format("/proc/{}/fd/{}", tid_, saved_.rdi).c_str(), &file) != 0 ||
                  !S_ISCHR(file.st_mode) || !endless.contains(file.st_rdev)))
    return;
  saved_.rax = kAlwaysRestart;
  Ptrace(PTRACE_SETREGS, tid_, 0L, &saved_);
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
  user_regs_struct now = RegistersNow();
  now.rip = now.r11;
  return now.r10 == wire::kRecoveryMark && Ptrace(PTRACE_SETREGS, tid_, 0L, &now) == 0;
}

// Waking from sleep takes longer than most steps do.
void Tracee::Pause(Deadline since) {
  if (bystanders_ != nullptr) bystanders_->Serve();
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
  const Stop stop = Await(PTRACE_INTERRUPT, deadline);
  if (stop == Stop::kFault || stop == Stop::kSystemCall) return Interrupt(deadline);
  return stop == Stop::kInterrupt && RestartIfInterrupted(tid_);
}

void Tracee::Resume() {
  Ptrace(PTRACE_CONT, tid_, 0L, 0L);
  is_stopped_ = false;
}

user_regs_struct Tracee::RegistersNow() const {
  user_regs_struct registers{};
  Ptrace(PTRACE_GETREGS, tid_, 0L, &registers);
  return registers;
}

unwind::Registers Tracee::registers() const {
  const user_regs_struct& at = saved_;
  return {{at.rax, at.rdx, at.rcx, at.rbx, at.rsi, at.rdi, at.rbp, at.rsp, at.r8, at.r9, at.r10,
           at.r11, at.r12, at.r13, at.r14, at.r15, at.rip},
          (1U << unwind::kRegisterCount) - 1};
}

std::vector<uint64_t> Tracee::VectorRegisters() const {
  std::vector<uint64_t> words(kMostSavedBytes / 8);
  iovec vectors{words.data(), kMostSavedBytes};
  Ptrace(PTRACE_GETREGSET, tid_, NT_X86_XSTATE, &vectors);
  words.resize(vectors.iov_len / 8);
  return words;
}

process::Whereabouts Tracee::LastCall() const {
  using State = process::Whereabouts::State;
  return {WasWaiting(saved_) ? State::kBlocked : State::kRunnable,
          saved_.rsp,
          saved_.rip,
          static_cast<long>(saved_.orig_rax),
          {saved_.rdi, saved_.rsi, saved_.rdx, saved_.r10}};
}

bool Tracee::CanRunLibc(const process::Memory& memory) const {
  // The kernel would not know that it had to abort a restartable sequence.
  __ptrace_rseq_configuration area{};
  Ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid_, sizeof area, &area);
  const uint64_t descriptor =
      memory.Read<uint64_t>(area.rseq_abi_pointer + offsetof(rseq, rseq_cs)).value_or(0);
  const auto sequence = memory.Read<rseq_cs>(descriptor);
  if (sequence && saved_.rip - sequence->start_ip < sequence->post_commit_offset) return false;
  return memory.Read<uint64_t>(saved_.fs_base) == saved_.fs_base;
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

// Returns the place of the return address, which is aligned as after a call.
std::optional<uint64_t> Tracee::WriteSignalFrame(uint64_t top) const {
  constexpr size_t kKernelContextBytes = offsetof(ucontext_t, uc_sigmask) + sizeof saved_mask_;
  const std::string vectors = AsInSignalFrame(saved_vectors_);
  const uint64_t vectors_address = (top - vectors.size()) & ~uint64_t{63};
  const uint64_t frame = ((vectors_address - kKernelContextBytes) & ~uint64_t{15}) - 8;
  const ucontext_t context = ContextOf(saved_, saved_mask_, vectors_address);
  std::string bytes(vectors_address - frame, '\0');
  std::memcpy(bytes.data(), &signal_return_, 8);
  std::memcpy(&bytes[8], &context, kKernelContextBytes);
  return Write(frame, bytes + vectors) ? std::optional(frame) : std::nullopt;
}

bool Tracee::Jump(uint64_t pc, uint64_t sp, uint64_t argument) {
  user_regs_struct registers = saved_;
  registers.rip = pc;
  registers.rsp = sp;
  registers.rdi = argument;
  registers.orig_rax = kNoSystemCall;
  registers.eflags &= ~kTrapAndDirectionFlags;
  return Ptrace(PTRACE_SETREGS, tid_, 0L, &registers) == 0;
}

Status Tracee::Borrow(uint64_t signal_return, StackRoom room) {
  signal_return_ = signal_return;
  saved_vectors_.resize(kMostSavedBytes);
  iovec vectors{saved_vectors_.data(), saved_vectors_.size()};
  if (Ptrace(PTRACE_GETREGSET, tid_, NT_X86_XSTATE, &vectors) != 0 ||
      Ptrace(PTRACE_GETSIGMASK, tid_, sizeof saved_mask_, &saved_mask_) != 0)
    return absl::UnavailableError(MessageOf(SystemError("cannot read its registers")));
  saved_vectors_.resize(vectors.iov_len);

  if (room.is_below_stack_pointer)
    frame_ = WriteSignalFrame(saved_.rsp - kRedZoneBytes).value_or(0);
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
long Tracee::SystemCall(long number, std::array<uint64_t, 6> arguments) {
  const auto step = [this] {
    Stop stop = Stop::kInterrupt;
    while (stop == Stop::kInterrupt && Ptrace(PTRACE_SYSCALL, tid_, 0L, 0L) == 0) {
      is_stopped_ = false;
      stop = Await(PTRACE_SYSCALL, Now() + kLongestStep);
    }
    if (stop != Stop::kSystemCall) Abandon();
    return is_borrowed_;
  };
  if (!is_borrowed_ || !step()) return -ESRCH;
  user_regs_struct registers = RegistersNow();
  registers.orig_rax = number;
  registers.rip = signal_return_;
  std::tie(registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9) =
      std::tuple_cat(arguments);
  if (Ptrace(PTRACE_SETREGS, tid_, 0L, &registers) != 0 || !step()) return -ESRCH;
  return static_cast<long>(RegistersNow().rax);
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

uint64_t Tracee::StackPointerNow() const { return RegistersNow().rsp; }

bool Tracee::WaitsForLock() const {
  const user_regs_struct now = RegistersNow();
  return now.orig_rax == SYS_futex && WasWaiting(now);
}

void Tracee::EndCall() {
  if (is_borrowed_) Jump(signal_return_, frame_ + 8, 0);
}

}  // namespace dowse::attach
