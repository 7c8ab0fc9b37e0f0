// One thread under ptrace, and the means to run code on it.
//
// The tracer may be killed at any moment, and the kernel then lets the thread go on from wherever
// it is. So its state is first saved on its own stack, as for a signal handler, and everything that
// it is made to do ends in libc's return from a signal.
#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arch/traced_thread.h"
#include "base/status.h"
#include "process/memory.h"
#include "process/threads.h"
#include "ptrace/sibling_threads.h"
#include "unwind/machine.h"

namespace dowse::ptrace {

using Deadline = std::chrono::steady_clock::time_point;
inline Deadline Now() { return std::chrono::steady_clock::now(); }

inline constexpr std::chrono::seconds kLongestStep{2};
inline constexpr size_t kMostSavedBytes = 16 << 10;

// Where a thread's state can wait while the thread is borrowed.
struct StackRoom {
  uint64_t blank_top =
      0;  // Of zeros that no other thread uses, and that are zeros again afterwards.
  bool is_below_stack_pointer = false;
};

// Begins to trace a thread, without stopping it. False sets errno.
bool Trace(pid_t tid);

// Lets a traced thread go on from a stop that nobody asked for, as if it were not traced. False if
// it has ended.
bool PassStopOn(pid_t tid, bool follows_calls);

// Ends a stop that we asked for. The thread stays traced.
void GoOn(pid_t tid, bool is_in_stopped_process, bool follows_calls);

// Use it in a Helper, whose end is the only way to let go of a thread that never stops.
class Tracee {
 public:
  explicit Tracee(pid_t tid, SiblingThreads* siblings = nullptr) : tid_(tid), siblings_(siblings) {}
  Tracee(const Tracee&) = delete;
  Tracee& operator=(const Tracee&) = delete;

  // Lets it run on, from where it was stopped unless it has been abandoned. If its siblings are
  // traced, it becomes one of them instead.
  ~Tracee();

  // A wait that this interrupts starts again afterwards.
  Status Seize(Deadline deadline);

  // The same in two steps, so that many threads can be stopped at once. The second must follow.
  Status BeginSeizing();
  Status FinishSeizing(Deadline deadline);

  pid_t tid() const { return tid_; }

  // These are about the moment when it was stopped.
  unwind::Registers registers() const;
  std::vector<uint64_t> VectorRegisters() const;
  process::SyscallState LastCall() const;  // kRunnable unless the stop has interrupted a wait.
  uint64_t thread_pointer() const { return saved_.thread_pointer(); }
  bool is_in_stopped_process() const { return is_in_stopped_process_; }
  bool CanRunLibc(const process::Memory& memory) const;

  // It will go on from there. It must not be borrowed.
  bool MoveTo(uint64_t pc);

  // Nothing without the right to read them.
  std::optional<std::vector<std::vector<sock_filter>>> SeccompFilters() const;

  // Fails, and changes nothing, if the thread could not find its own way back.
  Status Borrow(uint64_t signal_return, StackRoom room);

  // Returns -errno on failure, as the kernel does.
  long SystemCall(long number, std::array<uint64_t, 6> arguments = {},
                  std::chrono::seconds patience = kLongestStep);
  bool Write(uint64_t address, std::string_view bytes) const;

  // Makes a copy of the process, which is traced and stops at once. If it is ever let go, it exits.
  // It shares the descriptors, and only a wait with __WALL or __WCLONE can see it. Returns its id
  // as the process sees it, or -errno.
  long Fork();

  // Starts `function(argument)` on another stack.
  bool Call(uint64_t function, uint64_t argument, uint64_t stack_top);

  // Lets the call run until `is_done`, and stops the thread. False at the deadline.
  Result<bool> RunUntil(const std::function<bool()>& is_done, Deadline deadline);
  void Resume();

  // Of the call, while it is stopped.
  uint64_t StackPointerNow() const;
  bool WaitsForLock() const;

  // Gives up the call, so that system calls can be made again.
  void EndCall();

  // The thread is left to finish the call, and to restore itself.
  void Abandon() { is_borrowed_ = false; }

 private:
  enum class Stop : uint8_t { kNone, kGone, kInterrupt, kSystemCall, kFault };

  Stop Poll(int resume_request);
  Stop Await(int resume_request, Deadline deadline);
  bool Interrupt(Deadline deadline);
  bool AwaitInterrupt(Deadline deadline);
  void Pause(Deadline since);
  bool RecoverFromFault();
  void RepeatCutRead();
  long DropPendingSample();
  arch::TracedRegisters RegistersNow() const;
  bool Jump(uint64_t pc, uint64_t sp, uint64_t argument);
  std::optional<uint64_t> WriteSignalFrame(uint64_t top) const;

  pid_t tid_;
  SiblingThreads* siblings_;
  bool is_traced_ = false;
  bool is_stopped_ = false;
  bool is_borrowed_ = false;
  bool is_in_stopped_process_ = false;
  arch::TracedRegisters saved_;
  uint64_t saved_mask_ = 0;
  std::string saved_vectors_;
  uint64_t signal_return_ = 0;
  uint64_t frame_ = 0;
  uint64_t blank_top_ = 0;
};

}  // namespace dowse::ptrace
