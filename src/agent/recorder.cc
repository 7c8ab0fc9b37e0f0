#include "agent/recorder.h"

#include <algorithm>

#include "agent/backpressure.h"
#include "agent/lifecycle.h"
#include "agent/scoped_lane.h"
#include "agent/stack_copy.h"
#include "agent/summons.h"
#include "arch/cpu.h"
#include "arch/registers.h"

namespace dowse::agent {
namespace {

using wire::Interval;
using wire::RecordKind;

[[gnu::always_inline]] inline void WriteBlockEvent(Lane* lane, RecordKind kind, uintptr_t address) {
  if (lane == nullptr) return;
  if (auto* record =
          Reserve<wire::RecordHeader>(*lane, sizeof(wire::RecordHeader), WorthOfFree())) {
    *record = {wire::MakeTag(kind, address), Now()};
    lane->ring.Commit(sizeof *record);
  }
}

[[gnu::noinline]] void WriteWithStack(Lane& lane, uintptr_t address, wire::SampledSize size,
                                      const void* hook_frame, StackMemo::Search search) {
  const FrameRegisters caller = arch::CallerOf(hook_frame);
  const auto outcome = lane.walker.Walk(caller, CurrentWalkInputs(lane), /*must_finish=*/false);
  if (outcome != StackWalker::Outcome::kWalked &&
      CopyStackOrLearnRules(lane, outcome, caller,
                            {wire::CopyPurpose::kAllocation, address, size}) != Resolution::kWalked)
      [[unlikely]] {
    return;
  }
  auto* record =
      Reserve<wire::AllocationRecord>(lane, lane.walker.MaxRecordBytes<wire::AllocationRecord>());
  if (record == nullptr) return;
  record->header = {wire::MakeTag(RecordKind::kAllocation, address), Now()};
  record->size = size;
  record->memo_slot = search.slot();
  lane.walker.Memorize(search);
  lane.ring.Commit(lane.walker.WriteStack(*record));
}

void UpdateAutoInterval() {
  session.auto_interval.Update(MicrosecondsSince(session.start_time), session.sampled.size());
}

Interval ChosenInterval() {
  if (lineage.config.auto_interval != 0) return session.auto_interval.interval();
  return std::max(lineage.config.interval,
                  session.widened_interval.load(std::memory_order_relaxed));
}

// After a burst or a backlog, a thread would otherwise keep its wide interval for long.
[[gnu::noinline]] void NarrowIfQuiet() {
  if (this_thread.session_key != session.key.load(std::memory_order_relaxed)) return;
  if (lineage.config.auto_interval != 0) UpdateAutoInterval();
  const uint64_t present = wire::IntervalBytes(this_thread.sampler.interval());
  if (wire::IntervalBytes(ChosenInterval()) * 2 < present &&
      wire::IntervalBytes(LeastInterval()) * 2 < present)
    DrawNextSample();
}

// An allocator may also call the program's new-handler, and a signal handler may jump out of it.
bool IsAllocatorsOwnCall(const void* caller) {
  return reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()) < this_thread.shield_sp &&
         !lineage.executable_code.Contains(reinterpret_cast<uintptr_t>(caller));
}

// Once widened, the interval stays so for the whole process.
Interval WidenIfShortOfRoom() {
  const wire::Config& config = lineage.config;
  Interval interval = ChosenInterval();
  const Lane* lane = this_thread.lanes[0];
  if (lane == nullptr || lane->ring.capacity() - lane->ring.Unread() >= config.widens_below_bytes)
    return interval;
  const uint64_t doubled =
      std::clamp<uint64_t>(2 * wire::IntervalBytes(interval), 2, wire::kMaxIntervalBytes);
  interval = std::max(interval, std::min(wire::IntervalOf(doubled), config.widest_interval));
  session.widened_interval.store(interval, std::memory_order_relaxed);
  return interval;
}

}  // namespace

void DrawNextSample() {
  const wire::Config& config = lineage.config;
  if (config.ignores_heap != 0) return this_thread.sampler.Pause();
  wire::Header& header = session.shared->header;
  const Interval interval = std::max(
      config.widens_below_bytes != 0 ? WidenIfShortOfRoom() : ChosenInterval(), LeastInterval());
  if (interval != this_thread.sampler.interval() &&
      wire::IntervalBytes(interval) > header.widest_interval.load(std::memory_order_relaxed)) {
    header.widest_interval.store(wire::IntervalBytes(interval), std::memory_order_relaxed);
    if (header.first_sampled_time == 0) header.first_sampled_time = Now();
  }
  this_thread.sampler.Draw(interval);
}

void LowerShield() {
  this_thread.shield_sp = 0;
  if (this_thread.session_key == session.key.load(std::memory_order_relaxed)) DrawNextSample();
}

std::optional<Interval> TakeSampleSlowly(size_t bytes, const void* caller) {
  if (this_thread.shield_sp != 0) {
    if (IsAllocatorsOwnCall(caller)) return std::nullopt;
    LowerShield();
    if (this_thread.sampler.Skips(bytes)) return std::nullopt;
  }
  if (this_thread.session_key != session.key.load(std::memory_order_relaxed)) {
    // The countdown that ran out was not drawn in this session.
    if (!JoinSession()) {
      LeaveIfDismissed();
      return std::nullopt;
    }
    if (this_thread.sampler.Skips(bytes)) return std::nullopt;
  }
  WatchCollector();
  if (lineage.config.ignores_heap != 0) {
    this_thread.sampler.Pause();
    return std::nullopt;
  }
  if (this_thread.sampler.PassesCheckpoint(bytes)) {
    NarrowIfQuiet();
    return std::nullopt;
  }
  const Interval interval = this_thread.sampler.interval();
  if (lineage.config.auto_interval != 0) {
    session.auto_interval.CountSample();
    UpdateAutoInterval();
  }
  session.backlog.CountSample(lineage.config.ring_bytes);
  DrawNextSample();
  return interval;
}

void RecordAllocation(const void* block, size_t bytes, Interval interval, const void* hook_frame) {
  const auto address = reinterpret_cast<uintptr_t>(block);
  const ScopedLane scoped;
  Lane* lane = scoped.get();
  if (lane == nullptr) return;
  session.sampled.Insert(address);
  const StackMemo::Search search = lane->walker.memo().Find(arch::CallerOf(hook_frame));
  if (!search.is_found || bytes > UINT32_MAX ||
      lane->walker.stamp() != wire::StampAfter(session.modules.unload_count())) {
    const auto size = wire::SampledSize::Of(std::min(bytes, wire::kMaxBlockBytes), interval);
    WriteWithStack(*lane, address, size, hook_frame, search);
  } else if (auto* record = Reserve<wire::RepeatRecord>(*lane)) {
    *record = {{wire::MakeTag(RecordKind::kRepeat, address), Now()},
               static_cast<uint32_t>(bytes),
               interval,
               search.slot()};
    lane->ring.Commit(sizeof *record);
  }
}

void ClearStalePointers(void* block, size_t bytes) {
  // Larger blocks are mostly fresh from the kernel, and even reading them costs page faults.
  constexpr size_t kLargestCleared = 128 << 10;
  constexpr uintptr_t kLowestAddress = 64 << 10;
  if (bytes > kLargestCleared) return;
  for (uintptr_t& word : std::span(static_cast<uintptr_t*>(block), bytes / sizeof(uintptr_t))) {
    if (word >= kLowestAddress && word >> arch::kUserAddressBits == 0) word = 0;
  }
}

bool RecordFree(const void* block, RecordKind kind) {
  const auto address = reinterpret_cast<uintptr_t>(block);
  if (address == 0 || !session.sampled.Remove(address)) return false;
  {
    const ScopedLane lane;
    if (session.modules.IsWatched(address)) [[unlikely]] {
      session.modules.NoteUnload(lane.get(), address);
    }
    WriteBlockEvent(lane.get(), kind, address);
  }
  if (lineage.config.auto_interval != 0 && this_thread.sampler.interval() != Interval::kExact) {
    NarrowIfQuiet();
  }
  return true;
}

void RecordFailedRealloc(const void* block) {
  const auto address = reinterpret_cast<uintptr_t>(block);
  const ScopedLane lane;
  session.sampled.Insert(address);
  WriteBlockEvent(lane.get(), RecordKind::kReallocFailed, address);
}

}  // namespace dowse::agent
