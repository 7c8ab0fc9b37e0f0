// Turns the stacks in one process's records into stack ids.
//
// A stack comes in one of three forms. The agent has usually walked it, and sends frame numbers.
// Where it lacks a rule it sends a copy of the stack's memory. A program may also supply addresses.
// The last two depend on the modules of their moment, and a thread may be waiting for them. So they
// are resolved as soon as they leave the ring, before their turn to be counted.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "collector/common/clock.h"
#include "collector/common/options.h"
#include "collector/output/file_tables.h"
#include "collector/stacks/blocked_stacks.h"
#include "collector/stacks/copy_unwinder.h"
#include "collector/stacks/process_modules.h"
#include "collector/stacks/walked_stack.h"

namespace dowse::collector {

// A copy, a list of addresses, or news of a module or of generated code.
struct EarlyRecord {
  wire::RecordHeader* header;
  uint32_t ring;
  uint64_t order = 0;
};

class StackResolver {
 public:
  StackResolver(capture::ProcessId process, pid_t pid, UniqueFd executable,
                wire::SharedMemory& memory, const Options& options, const Clock& clock,
                FileTables& tables);
  StackResolver(const StackResolver&) = delete;
  StackResolver& operator=(const StackResolver&) = delete;

  // Call this once in each round. False if a record makes no sense.
  bool ResolveEarly(std::vector<EarlyRecord>& records, UnwinderPool& pool);

  // For a copy or a list of addresses of this round.
  capture::StackId StackOf(const wire::RecordHeader& record) { return resolved_[&record]; }

  // These bring `walked` up to date, and give nothing if the record makes no sense.
  std::optional<capture::StackId> StackOf(const wire::AllocationRecord& record,
                                          WalkedStack& walked);
  std::optional<capture::StackId> StackOf(const wire::WalkedStackRecord& record,
                                          WalkedStack& walked);

  // Takes in the names that a JIT compiler has written since.
  void ReadPerfMap() { generated_code_.ReadMapFile(); }

  // For a new file. All others must keep their stacks between these two.
  void BeginCarryOver(Renumbering& renumbering, uint64_t time_ns);
  void EndCarryOver(Renumbering& renumbering) { generated_code_.CarryOver(renumbering); }

  // Roughly, and only what grows with the program.
  uint64_t held_bytes() const {
    return generated_code_.held_bytes() + frame_numbers_.held_bytes() + copies_.held_bytes();
  }

  const AddressSpace& modules() const { return modules_.loaded(); }
  ProcessModules& files() { return modules_; }
  FrameNumbers& frame_numbers() { return frame_numbers_; }
  StackBuilder& builder() { return builder_; }
  BlockedStacks& blocked() { return blocked_; }
  uint64_t requests_answered() const { return copies_.requests_answered(); }

 private:
  const Clock& clock_;
  capture::StackTree& tree_;
  ProcessModules modules_;
  GeneratedCode generated_code_;
  FrameNumbers frame_numbers_;
  StackBuilder builder_;
  ResolvedStacks resolved_;
  CopyUnwinder copies_;
  BlockedStacks blocked_;
};

}  // namespace dowse::collector
