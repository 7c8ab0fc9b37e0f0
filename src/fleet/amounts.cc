#include "fleet/amounts.h"

#include "formats/heap_history.h"

namespace dowse::fleet {

void Enter(const Amounts& change, capture::CellId cell, uint64_t time_ns,
           formats::CaptureBuilder& builder) {
  const capture::Counters& heap = change.heap;
  if (heap.live.value != 0 || heap.allocated.value != 0 || heap.allocations.value != 0)
    builder.heap().Add({time_ns, cell, heap});
  if (change.cpu_ns >= 1)
    builder.event_log().AddSample(cell, capture::proto::Samples::SUMMED,
                                  static_cast<int64_t>(time_ns), formats::Rounded(change.cpu_ns));
  for (const auto& [kind, lock] :
       {std::pair(capture::proto::Samples::LOCK_WAIT, change.lock_wait),
        std::pair(capture::proto::Samples::LOCK_BLAME, change.lock_blame)}) {
    if (lock.nanoseconds >= 1 && lock.waits > 0)
      builder.event_log().AddLockSample({cell,
                                         kind,
                                         static_cast<int64_t>(time_ns),
                                         lock.nanoseconds,
                                         {},
                                         0,
                                         std::min(lock.nanoseconds / lock.waits, 1e18)});
  }
}

}  // namespace dowse::fleet
