#include "agent/locks/contention.h"

#include <algorithm>

#include "agent/interpreter/interpreter.h"
#include "agent/lifecycle.h"
#include "agent/stacks/stack_records.h"
#include "agent/transport/backpressure.h"
#include "agent/transport/scoped_writer.h"

namespace dowse::agent {
namespace {

using Slot = WaitTable::Slot;
constexpr auto kRelaxed = std::memory_order_relaxed;

// About as long as a woken thread takes to run.
constexpr uint64_t kWakeMicroseconds = 50;

uint64_t TicksOf(uint64_t microseconds) {
  return microseconds * inherited.config.ticks_per_microsecond;
}

uint64_t KeyIfWatching() { return WatchesLocks() ? session.key.load(kRelaxed) : 0; }

wire::LockMoment MomentOf(const void* lock, uint64_t time) {
  return contention->period.MomentOf(reinterpret_cast<uintptr_t>(lock), time);
}

// Returns whether the wait was sampled.
bool RecordWait(const void* lock, wire::LockWaitRecord record, uint64_t end,
                arch::HookFrame frame) {
  record.end = MomentOf(lock, end);
  contention->period.Adapt(end, inherited.config.ticks_per_microsecond);
  if (record.end.point <= record.start) return false;
  contention->period.CountRecord();
  const ScopedWriter writer;
  return writer.get() != nullptr && WriteSampleStack(*writer.get(), arch::CallerOf(frame)) &&
         WriteRecord(*writer.get(), wire::RecordKind::kLockWait, record);
}

[[gnu::noinline]] void RecordRelease(const void* lock, const wire::LockMoment& moment,
                                     arch::HookFrame frame) {
  contention->period.CountRecord();
  const ScopedWriter writer;
  if (writer.get() == nullptr || !WriteSampleStack(*writer.get(), arch::CallerOf(frame))) return;
  wire::LockReleaseRecord record{.moment = moment,
                                 .acquired = writer.get()->holds.AcquisitionOf(lock)};
  TakeShallowStack(record.released, arch::CallerOf(frame));
  WriteRecord(*writer.get(), wire::RecordKind::kLockRelease, record);
}

// A point can also fall between a release and the waiter's return, so the first release shortly
// before one is wanted too.
bool IsReleaseWanted(Slot& slot, const wire::LockMoment& now) {
  const bool is_before_point =
      now.point + now.period - now.time < std::min(TicksOf(4 * kWakeMicroseconds), now.period / 2);
  const uint64_t step = now.point + (is_before_point ? 1 : 0);
  if ((!is_before_point && slot.waited_since.load(kRelaxed) >= now.point) ||
      slot.recorded_step.load(kRelaxed) == step)
    return false;
  slot.recorded_step.store(step, kRelaxed);
  return true;
}

// libc marks a mutex as contended whenever it was taken after a wait. That says nothing of sleepers
// unless the hold has outlasted a wake-up. A mark that nobody accounts for is a sleeper's.
bool HasBlockedSleeper(Slot& slot, uint64_t now) {
  const uint64_t since = slot.held_since.exchange(slot.waiters() != 0 ? now : 0, kRelaxed);
  if (now < since + TicksOf(kWakeMicroseconds)) return false;
  slot.blocked_until.store(now, kRelaxed);
  return true;
}

// When the deadline was, or zero. No hook is told which clock a condition variable uses, but the
// monotonic one is decades behind the other.
uint64_t TimeOfDeadline(const timespec& deadline, uint64_t now) {
  constexpr time_t kLongestUptime = 1'000'000'000;
  timespec clock{};
  if (!MayCallKernel()) return 0;
  SystemCall(SYS_clock_gettime, deadline.tv_sec > kLongestUptime ? CLOCK_REALTIME : CLOCK_MONOTONIC,
             &clock);
  const uint64_t seconds = static_cast<uint64_t>(clock.tv_sec) - deadline.tv_sec;
  const uint64_t late = TicksOf(seconds * 1'000'000 + (clock.tv_nsec - deadline.tv_nsec) / 1000);
  return late < now ? now - late : 0;
}

}  // namespace

bool PrepareForContention() {
  if (contention != nullptr) return true;
  auto* pages = MapPrivate<Contention>();
  if (pages != nullptr) SystemCall(SYS_madvise, pages, sizeof *pages, MADV_WIPEONFORK);
  return (contention = pages) != nullptr;
}

void NoteAcquisitionSlowly(const void* lock, arch::HookFrame frame) {
  if (session.key.load(kRelaxed) == kNotRecording) return;
  const ScopedWriter writer;
  if (writer.get() != nullptr) writer.get()->holds.Note(lock, arch::CallerOf(frame));
}

void NoteRelease(const void* lock, arch::HookFrame frame) {
  Slot* slot = WatchesLocks() ? contention->table.Find(lock) : nullptr;
  if (slot == nullptr) return;
  const bool is_awaited =
      slot->is_release_awaited.load(kRelaxed) && slot->is_release_awaited.exchange(false, kRelaxed);
  const bool has_waiters = slot->waiters() != 0;
  if (!is_awaited && !has_waiters && !slot->has_sleepers()) return;
  const wire::LockMoment now = MomentOf(lock, RoughNow());
  const bool has_blocked = slot->has_sleepers() && HasBlockedSleeper(*slot, now.time);
  if (((has_waiters || has_blocked) && IsReleaseWanted(*slot, now)) || is_awaited)
    RecordRelease(lock, now, frame);
}

void NoteSignal(const void* condition, arch::HookFrame frame) {
  Slot* slot = WatchesLocks() ? contention->table.Find(condition) : nullptr;
  if (slot == nullptr) return;
  if (IsInterpretersLock(condition)) return NoteRelease(condition, frame);
  const ThreadWriter* writer = this_thread.writers[0];
  const bool has_joined =
      writer != nullptr && this_thread.session_key == session.key.load(kRelaxed);
  const uint64_t stamp = has_joined ? writer->holds.stamp() : 0;
  // Of several signals under one hold, the first has woken somebody.
  if (slot->has_sleepers() && (slot->signaller.exchange(stamp, kRelaxed) != stamp || stamp == 0))
    slot->signalled_at.store(RoughNow(), kRelaxed);
}

LockWait::LockWait(const void* lock, wire::LockKind kind, bool is_first)
    : lock_(lock), kind_(kind), session_key_(KeyIfWatching()) {
  if (session_key_ == 0) return;
  start_ = RoughNow();
  slot_ = contention->table.Enter(lock, WaitTable::kWaiter);
  if (slot_ == nullptr) return;
  if (slot_->waiters() == 1) slot_->waited_since.store(start_, kRelaxed);
  if (is_first) slot_->held_since.store(start_, kRelaxed);
}

void LockWait::End(Outcome outcome, arch::HookFrame frame) {
  WaitTable::Leave(slot_, WaitTable::kWaiter);
  if (outcome == Outcome::kRefused || session_key_ == 0 || session_key_ != KeyIfWatching()) return;
  const uint64_t end = RoughNow();
  const bool gave_up = outcome == Outcome::kGaveUp;
  const bool is_sampled =
      RecordWait(lock_, {.start = start_, .kind = kind_, .gave_up = gave_up}, end, frame);
  if (slot_ == nullptr) return;
  if (!gave_up) slot_->held_since.store(end, kRelaxed);
  if (gave_up && is_sampled) slot_->is_release_awaited.store(true, kRelaxed);
}

ConditionWait::ConditionWait(const void* condition, const void* mutex)
    : mutex_(mutex), session_key_(KeyIfWatching()) {
  if (session_key_ == 0) return;
  start_ = RoughNow();
  mutex_slot_ = contention->table.Enter(mutex, WaitTable::kSleeper);
  condition_slot_ = contention->table.Enter(condition, WaitTable::kSleeper);
  if (condition_slot_ != nullptr) condition_slot_->signaller.store(0, kRelaxed);
}

void ConditionWait::End(const timespec* deadline, arch::HookFrame frame) {
  if (session_key_ != 0 && session_key_ == KeyIfWatching() && mutex_slot_ != nullptr &&
      condition_slot_ != nullptr) {
    const uint64_t now = RoughNow();
    const uint64_t blocked_until = mutex_slot_->blocked_until.load(kRelaxed);
    uint64_t woken_at = condition_slot_->signalled_at.load(kRelaxed);
    if (deadline != nullptr && blocked_until > start_)
      woken_at = std::max(TimeOfDeadline(*deadline, now), woken_at);
    if (woken_at > start_ && blocked_until > woken_at)
      RecordWait(mutex_, {.start = woken_at, .kind = wire::LockKind::kMutex}, now, frame);
    mutex_slot_->held_since.store(now, kRelaxed);
    condition_slot_->signaller.store(0, kRelaxed);
  }
  WaitTable::Leave(condition_slot_, WaitTable::kSleeper);
  WaitTable::Leave(mutex_slot_, WaitTable::kSleeper);
}

}  // namespace dowse::agent
