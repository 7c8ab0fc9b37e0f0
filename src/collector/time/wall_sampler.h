// Finds where one process's threads are while they are not on a CPU, without touching them.
//
// The kernel counts each thread's time on a CPU, which the agent samples, and its time in the queue
// for one. The rest of the elapsed time was spent blocked. A look that finds the thread blocked
// gives one interval of that to its stack, and what no look accounts for is shown as such. So each
// thread's total is right however the looks happen to fall.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "collector/stacks/address_space.h"
#include "collector/stacks/module_finder.h"
#include "collector/counting/thread_table.h"
#include "process/threads.h"

namespace dowse::collector {

class WallSampler {
 public:
  using MakeStack =
      std::function<capture::StackId(std::span<const unwind::Frame>, capture::proto::Cut)>;

  WallSampler(Ledger& ledger, pid_t pid, ProcessHeap& account, ThreadTable& threads,
              MakeStack make_stack);

  // `announced` are the modules that the agent has told of.
  void Look(const AddressSpace& announced);

  // Enters the time that is still being added up.
  void Flush();

  // As Flush, once all of the process's records have been counted.
  void Close();

  // For a new file, after `Close`.
  void CarryOver(Renumbering& renumbering);

  bool was_denied() const { return was_denied_; }

 private:
  struct Watched {
    std::shared_ptr<Thread> thread;
    process::Schedule schedule;
    int64_t blocked_ns = 0;  // Not yet given to a stack. Negative while the kernel's counts lag.
    uint64_t queued_ns = 0;  // These two are from the last look, and wait for their labels.
    uint64_t found_ns = 0;
    capture::StackId queued_at{};
    bool is_asleep = false;  // At `stack`, and has not run since.
    capture::StackId stack{};
    capture::CellId cell{};
    uint64_t cell_ns = 0;
  };

  void LookAt(pid_t tid, Watched& watched, const process::Schedule& schedule, uint64_t elapsed_ns);
  void PlaceQueuedTime(Watched& watched, uint64_t turns);
  bool FindStack(pid_t tid, Watched& watched);
  capture::StackId ReadStack(pid_t tid, const process::SyscallState& where,
                             const std::optional<process::Schedule>& schedule);
  void Settle(Watched& watched);
  void Charge(Watched& watched, capture::StackId stack, uint64_t nanoseconds);
  void Flush(Watched& watched);
  void Close(Watched& watched);

  Ledger& ledger_;
  pid_t pid_;
  ProcessHeap& account_;
  ThreadTable& threads_;
  MakeStack make_stack_;
  UniqueFd memory_;  // Stays with this image, if the process execs.
  absl::flat_hash_map<pid_t, Watched> watched_;
  uint64_t looked_ns_;

  bool was_denied_ = false;
  AllModules modules_{ledger_};
};

}  // namespace dowse::collector
