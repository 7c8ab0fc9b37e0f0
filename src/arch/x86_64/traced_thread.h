// arch/traced_thread.h for x86-64.
#pragma once

#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <string>
#include <tuple>

#include "arch/cpu.h"
#include "arch/instructions.h"
#include "arch/registers.h"

namespace dowse::arch {

// For PTRACE_GETREGSET.
inline int VectorRegisterSet() { return NT_X86_XSTATE; }

// The note in a core that has a thread's pointer, if its registers do not.
inline constexpr uint32_t kThreadPointerNote = 0;

inline constexpr bool kLosesFirstArgument = false;

// /proc/PID/status has this word in this field if a forged return would kill the thread.
inline constexpr const char* kShadowStackField = "x86_Thread_features";
inline constexpr const char* kShadowStackWord = "shstk";

namespace internal {

// ptrace's layout of the vector registers is a signal frame's, but for the kernel's marks. A frame
// has room for AMX tiles only if the thread uses them.
inline std::string AsInSignalFrame(std::string vectors) {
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

inline ucontext_t ContextOf(const user_regs_struct& at, uint64_t mask, uint64_t vectors_address) {
  constexpr unsigned long kHasVectorsAndStackSegment = 7;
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

}  // namespace internal

struct SignalFrame {
  // The stack pointer with which a function returns into the frame, and where `bytes` belong.
  uint64_t address = 0;
  std::string bytes;

  // The stack pointer once it has returned.
  static uint64_t AfterReturn(uint64_t address) { return address + 8; }
};

class TracedRegisters {
 public:
  // Zeros if the thread is not stopped.
  static TracedRegisters Of(pid_t tid) {
    TracedRegisters registers;
    syscall(SYS_ptrace, PTRACE_GETREGS, tid, 0L, &registers.at_);
    return registers;
  }
  bool WriteTo(pid_t tid) const { return syscall(SYS_ptrace, PTRACE_SETREGS, tid, 0L, &at_) == 0; }

  uint64_t pc() const { return at_.rip; }
  void set_pc(uint64_t pc) { at_.rip = pc; }
  uint64_t sp() const { return at_.rsp; }
  uint64_t thread_pointer() const { return at_.fs_base; }
  RegisterValues values() const {
    return {at_.rax, at_.rdx, at_.rcx, at_.rbx, at_.rsi, at_.rdi, at_.rbp, at_.rsp, at_.r8,
            at_.r9,  at_.r10, at_.r11, at_.r12, at_.r13, at_.r14, at_.r15, at_.rip};
  }

  // Of the system call that it is stopped in. Without one, the number is -1 and the result zero.
  long system_call() const { return static_cast<long>(at_.orig_rax); }
  std::array<uint64_t, 4> arguments() const { return {at_.rdi, at_.rsi, at_.rdx, at_.r10}; }
  int64_t result() const {
    return at_.orig_rax != kNoSystemCall ? static_cast<int64_t>(at_.rax) : 0;
  }

  // Has the call made again, although it has ended. The code is one of the kernel's for that.
  void Repeat(int64_t restart_code, uint64_t /*first_argument*/) { at_.rax = restart_code; }

  // The kernel goes by the call's result.
  void ResumeSleep() {}

  // Goes back to just before that call.
  void RewindSystemCall() {
    at_.rax = at_.orig_rax;
    at_.rip -= kSystemCallBytes;
  }

  // On the way into a system call: makes another instead, which returns to `pc`.
  void ReplaceSystemCall(long number, const std::array<uint64_t, 6>& arguments, uint64_t pc) {
    at_.orig_rax = number;
    at_.rip = pc;
    std::tie(at_.rdi, at_.rsi, at_.rdx, at_.r10, at_.r8, at_.r9) = std::tuple_cat(arguments);
  }

  // Enters a function, and keeps the kernel from restarting any system call. The return address is
  // in the frame at `sp`.
  void Jump(uint64_t pc, uint64_t sp, uint64_t argument, uint64_t /*return_address*/) {
    at_.rip = pc;
    at_.rsp = sp;
    at_.rdi = argument;
    at_.orig_rax = kNoSystemCall;
    at_.eflags &= ~kTrapAndDirectionFlags;
  }

  // Moves past a fault in LoadOrRecover or ReplaceOrRecover. False for any other.
  bool SkipExpectedFault() {
    if (at_.r10 != kRecoveryMark) return false;
    at_.rip = at_.r11;
    return true;
  }

  // A frame below `top`, from which the code at `signal_return` restores all of this.
  SignalFrame ToSignalFrame(const std::string& vector_registers, uint64_t signal_mask,
                            uint64_t signal_return, uint64_t top) const {
    constexpr size_t kKernelContextBytes = offsetof(ucontext_t, uc_sigmask) + sizeof signal_mask;
    const std::string vectors = internal::AsInSignalFrame(vector_registers);
    const uint64_t vectors_address = (top - vectors.size()) & ~uint64_t{63};
    const uint64_t address = ((vectors_address - kKernelContextBytes) & ~uint64_t{15}) - 8;
    const ucontext_t context = internal::ContextOf(at_, signal_mask, vectors_address);
    std::string bytes(vectors_address - address, '\0');
    std::memcpy(bytes.data(), &signal_return, 8);
    std::memcpy(&bytes[8], &context, kKernelContextBytes);
    return {address, bytes + vectors};
  }

  // Likewise, but it leads to an exit, by the instruction that ends the code at `signal_return`.
  SignalFrame ToExitFrame(uint64_t signal_return, uint64_t top) const {
    user_regs_struct exiting = at_;
    exiting.rip = signal_return + kSignalReturnCode.size() - kSystemCallBytes;
    exiting.rax = SYS_exit;
    exiting.rdi = 0;
    exiting.eflags &= ~kTrapAndDirectionFlags;
    const ucontext_t context = internal::ContextOf(exiting, UINT64_MAX, 0);
    std::string bytes(8, '\0');
    bytes.append(reinterpret_cast<const char*>(&context), sizeof context);
    return {((top - bytes.size()) & ~uint64_t{15}) - 8, bytes};
  }

  // From a core's note.
  static TracedRegisters FromBytes(const void* general_registers) {
    TracedRegisters registers;
    std::memcpy(&registers.at_, general_registers, sizeof at_);
    return registers;
  }

 private:
  static constexpr uint64_t kSystemCallBytes = 2;
  static constexpr uint64_t kNoSystemCall = UINT64_MAX;
  static constexpr uint64_t kTrapAndDirectionFlags = 0x500;

  user_regs_struct at_{};
};

}  // namespace dowse::arch
