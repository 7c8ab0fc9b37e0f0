#include "collector/locks/lock_consumer.h"

#include <algorithm>
#include <cmath>

namespace dowse::collector {
namespace {

namespace proto = capture::proto;

constexpr size_t kMostUnsettled = 16384;

bool IsSound(const wire::LockMoment& moment) {
  return moment.period != 0 && moment.period <= uint64_t{1} << 40U &&
         moment.time - moment.point < moment.period;
}

static_assert(static_cast<int>(wire::LockKind::kLast) == proto::Lock::Kind_MAX);

}  // namespace

bool LockConsumer::Take(const wire::LockWaitRecord& record, const Origin& origin) {
  if (record.kind > wire::LockKind::kLast || !IsSound(record.end)) return false;
  hangs_.NoteEnded(origin.thread, record.end.time);
  if (record.kind != wire::LockKind::kFutex ||
      parts_.wait_kinds.OfFutex(origin.stack) == proto::CUT_WAIT_LOCK)
    Count(record, origin.thread, origin.stack);
  return true;
}

bool LockConsumer::Take(const wire::LockReleaseRecord& record, const Origin& origin) {
  if (!IsSound(record.moment)) return false;
  const Owner& owner = origin.thread.owner;
  const capture::StackId stack =
      parts_.samples.Marked(proto::CUT_HOLDS_LOCK, holders_.Of(record, origin.stack));
  blame_.AddRelease(record.moment, {owner.thread, owner.labels, stack});
  if (unsettled_.contains(record.moment.lock))
    Settle(record.moment.lock, parts_.samples.CellFor(owner, stack));
  return true;
}

void LockConsumer::Count(const wire::LockWaitRecord& record, Thread& thread,
                         capture::StackId stack) {
  const uint64_t start = std::max(record.start, thread.lock_waits_until);
  if (start >= record.end.time) return;
  thread.lock_waits_until = record.end.time;
  TimeSamples& samples = parts_.samples;
  const double scale = parts_.clock.nanoseconds_per_tick();
  const Blame::Division division = blame_.Divide(start, record.end, record.gave_up != 0);
  const auto end_ns = static_cast<int64_t>(parts_.clock.Nanoseconds(record.end.time));
  const double whole_ns = std::round(std::min(division.ticks * scale, 1e18));
  if (whole_ns == 0) return;
  capture::TimeSample row{
      samples.CellFor(thread.owner, samples.Marked(proto::CUT_WAIT_LOCK, stack)),
      proto::Samples::LOCK_WAIT,
      end_ns,
      whole_ns,
      locks_.IdOf(record.end.lock, static_cast<proto::Lock::Kind>(record.kind)),
      static_cast<float>(division.variance * scale * scale / whole_ns),
      std::min(static_cast<double>(record.end.time - start) * scale, 1e18)};
  parts_.event_log.AddLockSample(row);

  // The shares lie end to end, so that the two totals are equal in any span of time.
  row.kind = proto::Samples::LOCK_BLAME;
  double left_ns = whole_ns;
  for (const Blame::Share& share : division.shares) {
    row.nanoseconds = &share == &division.shares.back()
                          ? left_ns
                          : std::min(std::round(share.part * whole_ns), left_ns);
    if (row.nanoseconds == 0) continue;
    left_ns -= row.nanoseconds;
    row.end_ns = end_ns - static_cast<int64_t>(left_ns);
    row.weight = static_cast<float>(share.variance * scale * scale / row.nanoseconds);
    const auto [holder, labels, held_at] = share.holder.value_or(CellKey(
        thread.owner.thread, thread.owner.labels, samples.Marked(proto::CUT_HOLDER_UNKNOWN)));
    row.cell = samples.CellFor({holder, labels}, held_at);
    if (share.holder) {
      parts_.event_log.AddLockSample(row);
    } else {
      unsettled_[record.end.lock].push_back(row);
      if (++unsettled_count_ == kMostUnsettled) GiveUpOnHolders();
    }
  }
}

void LockConsumer::Settle(uint64_t lock, capture::CellId holder) {
  const auto rows = unsettled_.extract(lock);
  if (!rows) return;
  unsettled_count_ -= rows.mapped().size();
  for (capture::TimeSample row : rows.mapped()) {
    row.cell = holder;
    parts_.event_log.AddLockSample(row);
  }
}

void LockConsumer::GiveUpOnHolders() {
  for (const auto& [lock, rows] : std::exchange(unsettled_, {})) {
    for (const capture::TimeSample& row : rows) parts_.event_log.AddLockSample(row);
  }
  unsettled_count_ = 0;
}

capture::CellId LockConsumer::OwnerCellOf(const LongWait& wait, bool is_blamed) {
  TimeSamples& samples = parts_.samples;
  capture::StackId stack = wait.owner_stack;
  if (is_blamed && stack != capture::StackId{})
    stack = samples.Marked(proto::CUT_HOLDS_LOCK, stack);
  if (stack == capture::StackId{}) stack = samples.Marked(proto::CUT_HOLDER_UNKNOWN);
  return samples.CellFor(wait.owner->owner, stack);
}

// Where the owner took the lock is not known, so it is blamed where it is.
void LockConsumer::CountFromOutside(const LongWait& wait) {
  Count({.end = {wait.lock.address, wait.until, wait.until, 1},
         .start = wait.since,
         .kind = static_cast<wire::LockKind>(wait.lock.kind),
         .gave_up = 1},
        *wait.thread, wait.stack);
  if (wait.owner != nullptr) Settle(wait.lock.address, OwnerCellOf(wait, /*is_blamed=*/true));
}

void LockConsumer::LookForHangs() {
  const Clock& clock = parts_.clock;
  for (const LongWait& wait :
       hangs_.Look(clock.Ticks(), clock.ticks_per_microsecond() * uint64_t{1'000'000}))
    CountFromOutside(wait);
  // A lock is named while its process is still there.
  for (const LongWait& wait : hangs_.Waiting()) locks_.IdOf(wait.lock.address, wait.lock.kind);
}

void LockConsumer::AddHang(const LongWait& wait) {
  proto::Hang hang;
  hang.set_cell(IndexOf(parts_.samples.CellFor(wait.thread->owner, wait.stack)));
  hang.set_lock(IndexOf(locks_.IdOf(wait.lock.address, wait.lock.kind)));
  hang.set_since_ns(parts_.clock.Nanoseconds(wait.since));
  hang.set_time_ns(parts_.clock.Nanoseconds(wait.until));
  hang.set_owner_tid(wait.lock.owner);
  if (wait.owner != nullptr) hang.set_owner_cell(IndexOf(OwnerCellOf(wait, /*is_blamed=*/false)));
  hang.set_has_deadline(wait.where.arguments[3] != 0);
  parts_.event_log.AddHang(hang);
}

void LockConsumer::EndFile() {
  // A fatal signal wakes every thread, and a look may have fallen just then.
  const bool was_killed = parts_.header.exit_time == 0 && hangs_.IsProcessEnding();
  for (const LongWait& wait : hangs_.TakeEnded()) {
    CountFromOutside(wait);
    if (was_killed) AddHang(wait);
  }
  for (const LongWait& wait : hangs_.Waiting()) {
    CountFromOutside(wait);
    AddHang(wait);
  }
  GiveUpOnHolders();
}

void LockConsumer::CarryOver(const NewIds& ids) {
  locks_.StartOver();
  hangs_.CarryOver(ids);
  blame_.ChangeHolders(ids);
}

}  // namespace dowse::collector
