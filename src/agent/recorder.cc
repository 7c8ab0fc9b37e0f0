#include "agent/recorder.h"

#include <sys/prctl.h>

#include <algorithm>
#include <cstring>

#include "agent/backpressure.h"
#include "agent/lifecycle.h"
#include "agent/next_function.h"
#include "agent/stack_copy.h"

namespace dowse::agent {
namespace {

using wire::Interval;
using wire::RecordKind;

// Walking stacks only to drop them would slow the program for nothing.
constexpr Interval kIntervalWhileStalled = wire::IntervalOf(512 << 10);

// Read from the thread's descriptor, so it needs no system call and is right in a vfork child.
int32_t TidOf(pthread_t thread) {
  clockid_t clock = 0;
  return DOWSE_LIBC(pthread_getcpuclockid)(thread, &clock) == 0 ? ~(clock >> 3) : 0;
}

bool Introduce(Lane& lane, bool is_second) {
  auto* record = Reserve<wire::ThreadRecord>(lane, sizeof(wire::ThreadRecord), Worth::kEssential);
  if (record == nullptr) return false;
  *record = {{}, TidOf(pthread_self()), is_second, {}};
  if (MayCallKernel()) SystemCall(SYS_prctl, PR_GET_NAME, record->name.data());
  record->header = {wire::MakeTag(RecordKind::kThreadStart, sizeof *record), Now()};
  lane.ring.Commit(sizeof *record);
  lane.walker.Reset(OwnStack());
  return lane.introduced = true;
}

// A handler that jumps out of a hook leaves its lane marked. That is so if the stack has unwound.
Lane* ReclaimAbandonedLane(uintptr_t sp) {
  for (Lane* lane : this_thread.lanes) {
    if (lane == nullptr) continue;
    const StackBounds own = lane->walker.own_stack();
    if (own.Contains(sp) && own.Contains(lane->user_sp) && sp >= lane->user_sp) {
      lane->walker.Reset(own);
      lane->user_sp = sp;
      return lane;
    }
  }
  return nullptr;
}

[[gnu::noinline]] Lane* EnterLaneSlowly(uintptr_t sp) {
  if (!JoinSession()) return nullptr;
  for (Lane*& lane : this_thread.lanes) {
    if (lane == nullptr) {
      Lane* fresh = lineage.lanes.Acquire(MayCallKernel());
      if (fresh == nullptr) break;
      fresh->user_sp = 0;
      fresh->introduced = false;
      lane = fresh;
    }
    if (lane->user_sp != 0) continue;
    lane->user_sp = sp;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (lane->introduced || Introduce(*lane, &lane != this_thread.lanes.data())) return lane;
    lane->user_sp = 0;
    return nullptr;
  }
  Lane* lane = ReclaimAbandonedLane(sp);
  if (lane == nullptr) ++session.shared->header.dropped_without_ring;
  return lane;
}

// The calling thread's right to write, which a signal handler on the same thread respects.
class ScopedLane {
 public:
  [[gnu::always_inline]] ScopedLane() : lane_(this_thread.lanes[0]) {
    const auto sp = reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa());
    if (this_thread.session_key == session.key.load(std::memory_order_relaxed) &&
        lane_ != nullptr && lane_->user_sp == 0 && lane_->introduced) [[likely]] {
      lane_->user_sp = sp;
    } else {
      lane_ = EnterLaneSlowly(sp);
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  ScopedLane(const ScopedLane&) = delete;
  ScopedLane& operator=(const ScopedLane&) = delete;
  ~ScopedLane() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (lane_ != nullptr) lane_->user_sp = 0;
  }

  // Null if the record must be dropped.
  Lane* get() const { return lane_; }

 private:
  Lane* lane_;
};

[[gnu::always_inline]] inline void WriteBlockEvent(Lane* lane, RecordKind kind, uintptr_t address) {
  if (lane == nullptr) return;
  if (auto* record = Reserve<wire::RecordHeader>(*lane)) {
    *record = {wire::MakeTag(kind, address), Now()};
    lane->ring.Commit(sizeof *record);
  }
}

[[gnu::noinline]] void WriteWithStack(Lane& lane, uintptr_t address, wire::SampledSize size,
                                      const void* hook_frame, StackMemo::Search search) {
  const FrameRegisters caller = CallerOf(hook_frame);
  const auto outcome = lane.walker.Walk(caller, CurrentWalkInputs(lane), /*must_finish=*/false);
  if (outcome != StackWalker::Outcome::kWalked &&
      !CopyStackOrLearnRules(lane, outcome, caller, address, size)) [[unlikely]] {
    return;
  }
  auto* record = Reserve<wire::AllocationRecord>(lane, lane.walker.MaxRecordBytes());
  if (record == nullptr) return;
  record->header = {wire::MakeTag(RecordKind::kAllocation, address), Now()};
  record->size = size;
  lane.ring.Commit(lane.walker.WriteStack(*record, search));
}

void UpdateAutoInterval() {
  session.auto_interval.Update(MicrosecondsSince(session.start_time), session.sampled.size());
}

// A thread that allocates little after a burst would otherwise keep its wide interval for long.
[[gnu::noinline]] void NarrowIfQuiet() {
  if (this_thread.session_key != session.key.load(std::memory_order_relaxed)) return;
  UpdateAutoInterval();
  if (wire::IntervalBytes(session.auto_interval.interval()) * 2 <
      wire::IntervalBytes(this_thread.sampler.interval())) {
    DrawNextSample();
  }
}

}  // namespace

void DrawNextSample() {
  const wire::Config& config = lineage.config;
  wire::Header& header = session.shared->header;
  Interval interval =
      config.auto_interval != 0 ? session.auto_interval.interval() : config.interval;
  if (CollectorIsStalled(header)) interval = std::max(interval, kIntervalWhileStalled);
  if (interval != this_thread.sampler.interval() &&
      wire::IntervalBytes(interval) > header.widest_interval.load(std::memory_order_relaxed)) {
    header.widest_interval.store(wire::IntervalBytes(interval), std::memory_order_relaxed);
    if (header.first_sampled_time == 0) header.first_sampled_time = Now();
  }
  this_thread.sampler.Draw(interval);
}

std::optional<Interval> TakeSampleSlowly(size_t bytes) {
  if (this_thread.shield_depth != 0) return std::nullopt;
  if (this_thread.session_key != session.key.load(std::memory_order_relaxed)) {
    // The countdown that ran out was not drawn in this session.
    if (!JoinSession() || this_thread.sampler.Skips(bytes)) return std::nullopt;
  }
  const Interval interval = this_thread.sampler.interval();
  if (lineage.config.auto_interval != 0) {
    session.auto_interval.CountSample();
    UpdateAutoInterval();
  }
  DrawNextSample();
  return interval;
}

void RecordAllocation(const void* block, size_t bytes, Interval interval, const void* hook_frame) {
  const auto address = reinterpret_cast<uintptr_t>(block);
  const ScopedLane scoped;
  Lane* lane = scoped.get();
  if (lane == nullptr) return;
  session.sampled.Insert(address);
  const StackMemo::Search search = lane->walker.memo().Find(CallerOf(hook_frame));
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

bool RecordFree(const void* block, RecordKind kind) {
  const auto address = reinterpret_cast<uintptr_t>(block);
  if (address == 0 || this_thread.shield_depth != 0 || !session.sampled.Remove(address))
    return false;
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

void RecordThreadName(pthread_t thread, const char* name) {
  if (!IsRecording()) return;
  const ScopedLane lane;
  if (lane.get() == nullptr) return;
  auto* record = Reserve<wire::ThreadRecord>(*lane.get());
  if (record == nullptr) return;
  *record = {{wire::MakeTag(RecordKind::kThreadName, sizeof *record), Now()}, TidOf(thread), 0, {}};
  std::memcpy(record->name.data(), name, strnlen(name, record->name.size() - 1));
  lane.get()->ring.Commit(sizeof *record);
}

}  // namespace dowse::agent
