// Unwinds threads that are blocked in the kernel, from outside and without stopping them.
#pragma once

#include <sys/types.h>

#include <optional>

#include "collector/stacks/module_finder.h"
#include "collector/stacks/stack_builder.h"
#include "process/threads.h"

namespace dowse::collector {

class BlockedStacks {
 public:
  BlockedStacks(pid_t pid, bool leaf_only, AllModules modules, StackBuilder& builder)
      : pid_(pid), leaf_only_(leaf_only), modules_(std::move(modules)), builder_(builder) {}

  // `memory` is the process's /proc/PID/mem. Gives nothing if the thread has run since `schedule`.
  capture::StackId Read(pid_t tid, int memory, const process::SyscallState& where,
                        const std::optional<process::Schedule>& schedule);

  // For a new file.
  void ForgetModules() { modules_.Forget(); }

 private:
  capture::StackId StackOf(std::span<const unwind::Frame> found, capture::proto::Cut cut);

  pid_t pid_;
  bool leaf_only_;
  AllModules modules_;
  StackBuilder& builder_;
};

}  // namespace dowse::collector
