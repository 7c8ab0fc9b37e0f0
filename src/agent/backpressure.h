// What a thread does when it is ahead of the collector. Every wait here is bounded.
#pragma once

#include <cstddef>
#include <cstdint>

#include "agent/backlog.h"
#include "agent/lane.h"
#include "agent/state.h"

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

// A lost free would show as a leak. But if every free is reported, there is no bound on them.
inline Worth WorthOfFree() {
  return lineage.config.is_always_exact != 0 ? Worth::kOrdinary : Worth::kEssential;
}

// Writes a record of fixed length, and fills in its header. False if it had to be dropped.
template <typename Record>
bool WriteRecord(Lane& lane, wire::RecordKind kind, Record record, Worth worth = Worth::kOrdinary) {
  auto* room = Reserve<Record>(lane, sizeof record, worth);
  if (room == nullptr) return false;
  record.header = {wire::MakeTag(kind, sizeof record), Now()};
  *room = record;
  lane.ring.Commit(sizeof record);
  return true;
}

void RingDoorbell(wire::Header& header);

// Waits until the collector has dealt with the stack copy that carried the lane's last ticket.
bool AwaitAnswer(Lane& lane);

// At exit, waits while the collector looks at the memory for the last time, if that is worth it.
void PauseAtExit(uintptr_t exit_function);

// The least sampling interval that the collector can take at present.
wire::Interval LeastInterval();

// True from a wait that failed until the collector next moves. No thread waits meanwhile.
bool CollectorIsStalled(const wire::Header& header);

}  // namespace dowse::agent
