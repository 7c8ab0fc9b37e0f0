// What a stack has come to in one process, or in many.
#pragma once

#include <cstdint>

#include "capture/ids.h"
#include "formats/capture_builder.h"

namespace dowse::fleet {

struct LockAmount {
  double nanoseconds = 0;
  double waits = 0;

  void operator+=(const LockAmount& other) {
    nanoseconds += other.nanoseconds, waits += other.waits;
  }
  LockAmount operator-() const { return {-nanoseconds, -waits}; }
};

// All but the live figures count from the start of the recording.
struct Amounts {
  capture::Counters heap;
  double cpu_ns = 0;
  capture::Estimate replaced;  // These two are live figures of HeapId::kReplaced.
  double replaced_blocks = 0;
  LockAmount lock_wait;
  LockAmount lock_blame;

  Amounts& operator+=(const Amounts& other) {
    heap += other.heap;
    cpu_ns += other.cpu_ns;
    replaced += other.replaced;
    replaced_blocks += other.replaced_blocks;
    lock_wait += other.lock_wait;
    lock_blame += other.lock_blame;
    return *this;
  }
  Amounts operator-() const {
    return {{-heap.allocated, -heap.allocations, -heap.live, -heap.temporary, -heap.live_blocks},
            -cpu_ns,
            -replaced,
            -replaced_blocks,
            -lock_wait,
            -lock_blame};
  }
  double lock_ns() const { return lock_wait.nanoseconds + lock_blame.nanoseconds; }
  void ForgetLive() { heap.live = replaced = {}, heap.live_blocks = replaced_blocks = 0; }
};

void Enter(const Amounts& change, capture::CellId cell, uint64_t time_ns,
           formats::CaptureBuilder& builder);

}  // namespace dowse::fleet
