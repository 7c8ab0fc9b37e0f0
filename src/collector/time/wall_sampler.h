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
#include <optional>

#include "base/files.h"
#include "collector/common/clock.h"
#include "collector/common/options.h"
#include "collector/counting/consumer.h"
#include "collector/time/time_samples.h"
#include "process/threads.h"

namespace dowse::collector {

class WallSampler final : public Consumer {
 public:
  // Unwinds a blocked thread, given the process's /proc/PID/mem. It gives nothing if the thread has
  // run since that schedule.
  using ReadStack =
      std::function<capture::StackId(pid_t tid, int memory, const process::SyscallState&,
                                     const std::optional<process::Schedule>&)>;

  WallSampler(pid_t pid, const Options& options, const Clock& clock, ThreadTable& threads,
              TimeSamples samples, ReadStack read_stack);

  void Look();

  void Flush() override;
  void EndFile() override;
  void CarryOver(const NewIds& ids) override;
  void Describe(capture::proto::Process& facts) const override {
    facts.set_wall_denied(was_denied_);
  }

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
  void Settle(Watched& watched);
  void Charge(Watched& watched, capture::StackId stack, uint64_t nanoseconds);
  void Flush(Watched& watched);
  void Finish(Watched& watched);

  pid_t pid_;
  const Options& options_;
  const Clock& clock_;
  ThreadTable& threads_;
  TimeSamples samples_;
  ReadStack read_stack_;
  UniqueFd memory_;  // Stays with this image, if the process execs.
  absl::flat_hash_map<pid_t, Watched> watched_;
  uint64_t looked_ns_;
  bool was_denied_ = false;
};

}  // namespace dowse::collector
