// Finds the threads that have been waiting for a lock since the last look, and the locks' owners.
//
// It looks from outside, so it also sees waits from before an attach, and those inside libc. And it
// looks all the time, since a program that hangs is usually ended by a signal.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/files.h"
#include "collector/counting/consumer.h"
#include "collector/stacks/wait_kinds.h"
#include "collector/time/wall_sampler.h"

namespace dowse::collector {

struct LongWait {
  std::shared_ptr<Thread> thread;
  capture::StackId stack{};
  process::SyscallState where;
  uint64_t since = 0;  // The first and the last look that have found it, in ticks.
  uint64_t until = 0;
  AwaitedLock lock;
  std::shared_ptr<Thread> owner;   // Null unless it is a living thread of the process.
  capture::StackId owner_stack{};  // Zero while that is running.
};

class HangWatch {
 public:
  HangWatch(pid_t pid, ThreadTable& threads, const capture::StackTree& tree,
            WallSampler::ReadStack read_stack)
      : pid_(pid), threads_(threads), tree_(tree), read_stack_(std::move(read_stack)) {}

  // Returns the waits that ended a look ago, and that the agent has not reported.
  std::vector<LongWait> Look(uint64_t ticks, uint64_t ticks_per_second);

  // The agent has reported a wait of this thread that ended then.
  void NoteEnded(const Thread& thread, uint64_t ticks);

  std::vector<LongWait> Waiting() const;
  std::vector<LongWait> TakeEnded() { return std::exchange(ended_, {}); }
  bool IsProcessEnding() const;

  void CarryOver(const NewIds& ids);
  bool was_denied() const { return was_denied_; }

 private:
  struct Watched {
    std::shared_ptr<Thread> thread;  // From when it is first needed.
    process::Schedule schedule;
    uint64_t still_since = 0;
    bool is_examined = false;  // Since then.
    capture::StackId stack{};
    std::optional<LongWait> wait;
    uint64_t stopped_at = 0;
  };

  void LookAt(pid_t tid, Watched& watched, const process::Schedule& schedule, uint64_t ticks);
  void Examine(pid_t tid, Watched& watched);
  void FindOwner(LongWait& wait, uint64_t ticks_per_second);
  capture::StackId ReadRunning(pid_t tid);
  Thread& ThreadOf(pid_t tid, Watched& watched);
  int MemoryThrough(pid_t tid);

  pid_t pid_;
  ThreadTable& threads_;
  const capture::StackTree& tree_;
  WallSampler::ReadStack read_stack_;
  UniqueFd memory_;
  std::map<pid_t, Watched> watched_;
  std::map<int32_t, pid_t> tids_;  // By the ids that the process knows. It may have stale ones.
  std::vector<LongWait> ended_;
  bool was_denied_ = false;
};

}  // namespace dowse::collector
