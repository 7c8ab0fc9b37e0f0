// Tells what one process's blocked threads wait for. The system call mostly says. A futex can be
// anything, so there the memory and the callers' names decide.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>

#include "capture/stack_tree.h"
#include "collector/stacks/address_space.h"
#include "collector/stacks/local_names.h"
#include "process/threads.h"

namespace dowse::collector {

struct AwaitedLock {
  uint64_t address = 0;
  capture::proto::Lock::Kind kind = capture::proto::Lock::FUTEX;
  int32_t owner = 0;  // As the process knows it.
};

// For a thread that is known to wait for a lock. `memory` is its /proc/PID/mem.
AwaitedLock LockAwaitedBy(const process::SyscallState& where, int memory);

class WaitKinds {
 public:
  WaitKinds(const capture::StackTree& tree, const AddressSpace& modules, LocalNames& names)
      : tree_(tree), modules_(modules), names_(names) {}

  // One of the leaves for waits. `runtime` is the address of Python's structure, if there is one.
  capture::proto::Cut Of(capture::StackId stack, const process::SyscallState& where, int memory,
                         uint64_t runtime);

  capture::proto::Cut OfFutex(capture::StackId stack);

  // For a new file.
  void StartOver() { by_stack_.clear(); }

 private:
  capture::proto::Cut GoByNames(capture::StackId stack);
  bool IsInRuntime(uint64_t address, uint64_t runtime);

  const capture::StackTree& tree_;
  const AddressSpace& modules_;
  LocalNames& names_;
  absl::flat_hash_map<capture::StackId, capture::proto::Cut> by_stack_;
};

}  // namespace dowse::collector
