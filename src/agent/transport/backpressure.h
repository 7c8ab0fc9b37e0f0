// Finds room in a ring for a record, and decides what a thread does when it is ahead of the
// collector. Every wait here is bounded.
#pragma once

#include <cstddef>
#include <cstdint>

#include "agent/state.h"
#include "agent/transport/backlog.h"
#include "agent/transport/thread_writer.h"

namespace dowse::agent {

std::byte* ReserveSlowly(ThreadWriter& writer, size_t bytes, Priority priority);

// Room for a record, or null if it had to be dropped, which is counted.
template <typename Record>
Record* Reserve(ThreadWriter& writer, size_t bytes = sizeof(Record),
                Priority priority = Priority::kOrdinary) {
  std::byte* room = writer.ring.ReserveQuickly(bytes);
  if (room == nullptr) [[unlikely]] {
    room = ReserveSlowly(writer, bytes, priority);
  }
  return reinterpret_cast<Record*>(room);
}

// A lost free would show as a leak. But if every free is reported, there is no bound on them.
inline Priority PriorityOfFree() {
  return inherited.config.is_always_exact != 0 ? Priority::kOrdinary : Priority::kEssential;
}

// Writes a record of fixed length, and fills in its header. False if it had to be dropped.
template <typename Record>
bool WriteRecord(ThreadWriter& writer, wire::RecordKind kind, Record record,
                 Priority priority = Priority::kOrdinary) {
  auto* room = Reserve<Record>(writer, sizeof record, priority);
  if (room == nullptr) return false;
  record.header = {wire::MakeTag(kind, sizeof record), Now()};
  *room = record;
  writer.ring.Commit(sizeof record);
  return true;
}

// How far the process is ahead of the collector, if it is to adapt to that. Otherwise zero.
uint64_t BacklogToAdaptTo(const ThreadWriter& writer);

// Events and mappings cannot be sampled less, so a flood of them would leave no room for the heap.
// Call this before writing one. If it is false, the record has been counted as dropped.
bool AdmitUnsampledSlowly(ThreadWriter& writer);
inline bool AdmitUnsampled(ThreadWriter& writer) {
  return !session.backlog.may_be_behind() || AdmitUnsampledSlowly(writer);
}

void RingDoorbell(wire::Header& header);

// Waits until the collector has dealt with the stack copy that carried the writer's last ticket.
bool AwaitAnswer(ThreadWriter& writer);

// Waits for the answer to a kPatchRequest.
bool AwaitPlans(uint16_t ticket);

// At exit, waits while the collector looks at the memory for the last time, if that is worth it.
void PauseAtExit(uintptr_t exit_function);
void PauseBeforeDestructors();

// The least sampling interval that the collector can take at present.
wire::Interval LeastInterval();

// True from a wait that failed until the collector next moves. No thread waits meanwhile.
bool CollectorIsStalled(const wire::Header& header);

}  // namespace dowse::agent
