// Unwinds a batch of stack copies on several threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <latch>
#include <memory>
#include <span>
#include <vector>

#include "collector/stacks/address_space.h"
#include "unwind/unwinder.h"
#include "wire/records.h"

namespace dowse::collector {

struct UnwindJob {
  void Run();

  wire::StackCopyRecord* record = nullptr;
  unwind::StackCopy stack;
  std::shared_ptr<const AddressSpace::Mappings> mappings;  // As at the record's moment.
  std::vector<std::byte> own_bytes;  // Those of `stack`, unless they are in the record.

  std::vector<unwind::Frame> frames;
  unwind::Ending ending{};
};

// One main loop's batch. The threads that help with it serve every recording in the process.
class UnwinderPool {
 public:
  void Add(wire::StackCopyRecord& record, unwind::StackCopy stack,
           std::shared_ptr<const AddressSpace::Mappings> mappings);

  // Returns the jobs in the order in which they were added, all done. They last until the next Add.
  // The caller works too, and does a small batch alone.
  std::span<UnwindJob> Finish();

 private:
  class Helpers;

  // A helper that wakes late finds nothing left, and nobody waits for it.
  struct Work {
    explicit Work(std::span<UnwindJob> all)
        : jobs(all), unfinished(static_cast<ptrdiff_t>(all.size())) {}
    void Help();

    std::span<UnwindJob> jobs;
    std::atomic<size_t> next = 0;
    std::latch unfinished;
  };

  std::vector<UnwindJob> jobs_;  // Kept between batches, for their frames' memory.
  size_t job_count_ = 0;
};

}  // namespace dowse::collector
