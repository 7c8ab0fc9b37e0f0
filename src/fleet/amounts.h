// What a stack has come to in one process, or in many.
#pragma once

#include <cstdint>

#include "capture/ids.h"
#include "formats/capture_builder.h"

namespace dowse::fleet {

// All but the live figures count from the start of the recording.
struct Amounts {
  capture::Counters heap;
  double cpu_ns = 0;
  capture::Estimate replaced;  // These two are live figures of HeapId::kReplaced.
  double replaced_blocks = 0;

  Amounts& operator+=(const Amounts& other) {
    heap += other.heap;
    cpu_ns += other.cpu_ns;
    replaced += other.replaced;
    replaced_blocks += other.replaced_blocks;
    return *this;
  }
  Amounts operator-() const {
    return {{-heap.allocated, -heap.allocations, -heap.live, -heap.temporary, -heap.live_blocks},
            -cpu_ns,
            -replaced,
            -replaced_blocks};
  }
  void ForgetLive() { heap.live = replaced = {}, heap.live_blocks = replaced_blocks = 0; }
};

void Enter(const Amounts& change, capture::CellId cell, uint64_t time_ns,
           formats::CaptureBuilder& builder);

}  // namespace dowse::fleet
