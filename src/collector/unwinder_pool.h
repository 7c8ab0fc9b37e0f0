// Unwinds a batch of stack copies on several threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <latch>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "base/bounded_queue.h"
#include "collector/address_space.h"
#include "unwind/unwinder.h"
#include "wire/records.h"

namespace dowse::collector {

struct UnwindJob {
  wire::StackCopyRecord* record = nullptr;
  std::shared_ptr<const AddressSpace::Mappings> mappings;  // As at the record's moment.

  std::vector<unwind::Frame> frames;
  unwind::Ending ending{};
};

class UnwinderPool {
 public:
  UnwinderPool() = default;
  UnwinderPool(const UnwinderPool&) = delete;
  UnwinderPool& operator=(const UnwinderPool&) = delete;
  ~UnwinderPool() { shares_.Close(); }

  // Returns when all are done. The caller works too, and does a small batch alone.
  void Run(std::span<UnwindJob> jobs);

 private:
  static constexpr size_t kMostHelpers = 7;

  // A helper that wakes late finds nothing left, and nobody waits for it.
  struct Work {
    explicit Work(std::span<UnwindJob> all)
        : jobs(all), unfinished(static_cast<ptrdiff_t>(all.size())) {}
    void Help();

    std::span<UnwindJob> jobs;
    std::atomic<size_t> next = 0;
    std::latch unfinished;
  };

  BoundedQueue<std::shared_ptr<Work>> shares_{kMostHelpers};
  std::vector<std::jthread> helpers_;
};

}  // namespace dowse::collector
