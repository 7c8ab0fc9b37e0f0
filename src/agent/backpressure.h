// What a thread does when it is ahead of the collector. Every wait here is bounded.
#pragma once

#include <cstddef>
#include <cstdint>

#include "agent/backlog.h"
#include "agent/lane.h"

namespace dowse::agent {

std::byte* ReserveSlowly(Lane& lane, size_t bytes, Worth worth);

// Room for a record, or null if it had to be dropped, which is counted.
template <typename Record>
Record* Reserve(Lane& lane, size_t bytes = sizeof(Record), Worth worth = Worth::kOrdinary) {
  std::byte* room = lane.ring.ReserveQuickly(bytes);
  if (room == nullptr) [[unlikely]] {
    room = ReserveSlowly(lane, bytes, worth);
  }
  return reinterpret_cast<Record*>(room);
}

void RingDoorbell(wire::Header& header);

// Waits until the collector has dealt with the stack copy that carried the lane's last ticket.
bool AwaitAnswer(Lane& lane);

// At exit, waits while the collector looks at the memory for the last time, if that is worth it.
void AwaitFarewell(uintptr_t exit_function);

// The least sampling interval that the collector can take at present.
wire::Interval LeastInterval();

// True from a wait that failed until the collector next moves. No thread waits meanwhile.
bool CollectorIsStalled(const wire::Header& header);

}  // namespace dowse::agent
