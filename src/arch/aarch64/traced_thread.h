// arch/traced_thread.h for AArch64.
//
// Before it stops a thread, the kernel has already stepped back to a wait that it will restart, and
// has forgotten the number of the call. So both are worked out from the instructions around the pc.
#pragma once

#include <elf.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <string>

#include "arch/cpu.h"
#include "arch/instructions.h"
#include "arch/registers.h"

namespace dowse::arch {

// /proc does not tell of a guarded control stack.
inline constexpr const char* kShadowStackField = "";
inline constexpr const char* kShadowStackWord = "";

// The note in a core that has a thread's pointer, if its registers do not.
inline constexpr uint32_t kThreadPointerNote = NT_ARM_TLS;

// A call's result replaces its first argument.
inline constexpr bool kLosesFirstArgument = true;

namespace internal {

inline bool Transfer(int request, pid_t tid, long set, void* data, size_t bytes) {
  iovec buffer{data, bytes};
  return syscall(SYS_ptrace, request, tid, set, &buffer) == 0;
}

inline bool HasScalableVectors() { return (getauxval(AT_HWCAP) & HWCAP_SVE) != 0; }

// Precedes the registers in NT_ARM_SVE. The kernel's header for it clashes with libc's.
struct ScalableHeader {
  uint32_t size;
  uint32_t max_size;
  uint16_t vector_bytes;
  uint16_t max_vector_bytes;
  uint16_t flags;  // The lowest bit says that the registers are not only the 128-bit ones.
  uint16_t reserved;
};

// From ptrace's layout to the records in a signal frame.
inline std::string AsInSignalFrame(std::string vectors) {
  ScalableHeader header{};
  if (HasScalableVectors()) vectors.erase(0, vectors.copy(reinterpret_cast<char*>(&header), 16));
  const bool is_scalable = (header.flags & 1U) != 0;
  const size_t stride = is_scalable ? header.vector_bytes : 16;
  const size_t bytes = is_scalable ? 32 * stride + 17 * stride / 8 : 32 * stride;
  const size_t padded = (bytes + 15) / 16 * 16;
  vectors.resize(padded + 8);
  fpsimd_context common{{FPSIMD_MAGIC, sizeof common}};
  for (size_t i = 0; i < 32; ++i) std::memcpy(&common.vregs[i], &vectors[i * stride], 16);
  std::memcpy(&common.fpsr, &vectors[padded], 4);
  std::memcpy(&common.fpcr, &vectors[padded + 4], 4);
  std::string records(reinterpret_cast<const char*>(&common), sizeof common);
  const sve_context scalable{{SVE_MAGIC, static_cast<uint32_t>(sizeof scalable + padded)},
                             header.vector_bytes};
  // No CPU has vectors too long for this.
  if (is_scalable && sizeof common + scalable.head.size + 16 <= sizeof mcontext_t::__reserved) {
    records.append(reinterpret_cast<const char*>(&scalable), sizeof scalable);
    records.append(vectors, 0, padded);
  }
  return records;
}

}  // namespace internal

inline int VectorRegisterSet() { return internal::HasScalableVectors() ? NT_ARM_SVE : NT_PRFPREG; }

struct SignalFrame {
  // The stack pointer with which a function returns into the frame, and where `bytes` belong.
  uint64_t address = 0;
  std::string bytes;

  // The stack pointer once it has returned.
  static uint64_t AfterReturn(uint64_t address) { return address; }
};

class TracedRegisters {
 public:
  // Zeros if the thread is not stopped.
  static TracedRegisters Of(pid_t tid) {
    TracedRegisters registers;
    if (!registers.Transfer(PTRACE_GETREGSET, tid)) return {};
    internal::Transfer(PTRACE_GETREGSET, tid, NT_ARM_TLS, &registers.thread_pointer_, 8);
    const auto is_call_at = [tid](uint64_t address) {
      uint64_t word = 0;
      syscall(SYS_ptrace, PTRACE_PEEKTEXT, tid, address & ~uint64_t{7}, &word);
      return static_cast<uint32_t>(word >> 8 * (address & 4U)) == kSystemCallCode;
    };
    if (registers.stop_call_ != kNoCall) {
      registers.place_ = registers.at_.regs[7] == 0 ? Place::kEntering : Place::kAfterCall;
    } else if (is_call_at(registers.pc() - 4)) {
      registers.place_ = Place::kAfterCall;
    } else if (registers.MayWait() && is_call_at(registers.pc())) {
      registers.place_ = Place::kAtWait;
    }
    return registers;
  }
  bool WriteTo(pid_t tid) const { return TracedRegisters(*this).Transfer(PTRACE_SETREGSET, tid); }

  uint64_t pc() const { return at_.pc; }
  void set_pc(uint64_t pc) { at_.pc = pc; }
  uint64_t sp() const { return at_.sp; }
  uint64_t thread_pointer() const { return thread_pointer_; }
  RegisterValues values() const {
    RegisterValues values;
    std::memcpy(values.data(), &at_, sizeof values);
    return values;
  }

  // Of the system call that it is stopped in. Without one, the number is -1 and the result zero.
  long system_call() const {
    return place_ == Place::kElsewhere ? kNoCall : static_cast<long>(at_.regs[8]);
  }
  std::array<uint64_t, 4> arguments() const {
    return {at_.regs[0], at_.regs[1], at_.regs[2], at_.regs[3]};
  }
  int64_t result() const {
    constexpr int64_t kRestartWithoutHandler = -514;
    if (place_ == Place::kAfterCall) return static_cast<int64_t>(at_.regs[0]);
    return place_ == Place::kAtWait ? kRestartWithoutHandler : 0;
  }

  // Has the call made again, although it has ended.
  void Repeat(int64_t /*restart_code*/, uint64_t first_argument) {
    at_.regs[0] = first_argument;
    at_.pc -= 4;
    place_ = Place::kAtWait;
  }

  // The kernel has done so.
  void RewindSystemCall() {}

  // After a later stop, the kernel no longer knows that a sleep should not begin afresh.
  void ResumeSleep() {
    const uint64_t number = at_.regs[8];
    if (number == SYS_nanosleep ||
        (number == SYS_clock_nanosleep && (at_.regs[1] & TIMER_ABSTIME) == 0) ||
        (number == SYS_futex && (at_.regs[1] & FUTEX_CMD_MASK) == FUTEX_WAIT && at_.regs[3] != 0))
      at_.regs[8] = SYS_restart_syscall;
  }

  // On the way into a system call: makes another instead, which returns to `pc`.
  void ReplaceSystemCall(long number, const std::array<uint64_t, 6>& arguments, uint64_t pc) {
    stop_call_ = static_cast<int>(number);
    at_.pc = pc;
    std::ranges::copy(arguments, at_.regs);
  }

  // Enters a function, and keeps the kernel from restarting any system call.
  void Jump(uint64_t pc, uint64_t sp, uint64_t argument, uint64_t return_address) {
    at_.pc = pc;
    at_.sp = sp;
    at_.regs[0] = argument;
    at_.regs[kReturnColumn] = return_address;
    at_.pstate &= ~kBranchType;
    stop_call_ = kNoCall;
  }

  // Moves past a fault in LoadOrRecover or ReplaceOrRecover. False for any other.
  bool SkipExpectedFault() {
    if (at_.regs[16] != kRecoveryMark) return false;
    at_.pc = at_.regs[17];
    return true;
  }

  // A frame below `top`, from which the code at `signal_return` restores all of this.
  SignalFrame ToSignalFrame(const std::string& vector_registers, uint64_t signal_mask,
                            uint64_t /*signal_return*/, uint64_t top) const {
    ucontext_t context{};
    // Invalid, so the signal stack is left alone.
    context.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;
    context.uc_sigmask.__val[0] = signal_mask;
    std::memcpy(context.uc_mcontext.regs, &at_, sizeof at_);
    internal::AsInSignalFrame(vector_registers)
        .copy(reinterpret_cast<char*>(context.uc_mcontext.__reserved),
              sizeof context.uc_mcontext.__reserved);
    std::string bytes(sizeof(siginfo_t), '\0');
    bytes.append(reinterpret_cast<const char*>(&context), sizeof context);
    return {(top - bytes.size()) & ~uint64_t{15}, bytes};
  }

  // Likewise, but it leads to an exit, by the instruction that ends the code at `signal_return`.
  SignalFrame ToExitFrame(uint64_t signal_return, uint64_t top) const {
    TracedRegisters exiting = *this;
    exiting.Jump(signal_return + 4, at_.sp, 0, 0);
    exiting.at_.regs[8] = SYS_exit;
    return exiting.ToSignalFrame({}, UINT64_MAX, signal_return, top);
  }

  // From a core's note.
  static TracedRegisters FromBytes(const void* general_registers) {
    TracedRegisters registers;
    std::memcpy(&registers.at_, general_registers, sizeof at_);
    return registers;
  }

 private:
  enum class Place : uint8_t { kElsewhere, kAtWait, kEntering, kAfterCall };
  static constexpr int kNoCall = -1;
  static constexpr uint64_t kBranchType = 0xc00;

  bool Transfer(int request, pid_t tid) {
    return internal::Transfer(request, tid, NT_PRSTATUS, &at_, sizeof at_) &&
           internal::Transfer(request, tid, NT_ARM_SYSTEM_CALL, &stop_call_, sizeof stop_call_);
  }

  // A thread may also have been stopped just before a call. These are the allocator's.
  bool MayWait() const {
    constexpr auto kNeverWait = std::to_array<uint64_t>(
        {SYS_brk, SYS_close, SYS_getcpu, SYS_getrandom, SYS_madvise, SYS_mmap, SYS_mprotect,
         SYS_mremap, SYS_munmap, SYS_prctl, SYS_rt_sigprocmask, SYS_rt_sigreturn,
         SYS_sched_getaffinity, SYS_sched_yield, SYS_clone, SYS_clone3});
    return std::ranges::count(kNeverWait, at_.regs[8]) == 0 &&
           (at_.regs[8] != SYS_futex || (at_.regs[1] & FUTEX_CMD_MASK) != FUTEX_WAKE);
  }

  user_regs_struct at_{};
  uint64_t thread_pointer_ = 0;
  int stop_call_ = kNoCall;  // Only a stop at a system call has one.
  Place place_ = Place::kElsewhere;
};

}  // namespace dowse::arch
