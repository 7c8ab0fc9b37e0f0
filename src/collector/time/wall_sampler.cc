#include "collector/time/wall_sampler.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "process/facts.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using State = process::SyscallState::State;

constexpr uint64_t kMostLooksOwed = 10;

}  // namespace

WallSampler::WallSampler(pid_t pid, const Options& options, const Clock& clock,
                         ThreadTable& threads, TimeSamples samples, ReadStack read_stack)
    : pid_(pid),
      options_(options),
      clock_(clock),
      threads_(threads),
      samples_(samples),
      read_stack_(std::move(read_stack)),
      looked_ns_(clock.Now()) {
  // After an exec, the main thread's counts do not start at zero.
  if (const auto schedule = process::ScheduleOf(pid, pid)) watched_[pid].schedule = *schedule;
}

void WallSampler::Look() {
  const uint64_t now_ns = clock_.Now();
  const uint64_t elapsed_ns = now_ns - std::min(std::exchange(looked_ns_, now_ns), now_ns);
  auto gone = std::exchange(watched_, {});
  for (const pid_t tid : process::ThreadsOf(pid_)) {
    const auto schedule = process::ScheduleOf(pid_, tid);
    if (!schedule) continue;
    auto known = gone.extract(tid);
    Watched& watched = watched_[tid] = known ? std::move(known.mapped()) : Watched{};
    if (watched.thread == nullptr)
      watched.thread = threads_.Find(process::OwnIdOf(tid), process::NameOf(pid_, tid));
    LookAt(tid, watched, *schedule, elapsed_ns);
    // For part of that time it did not exist.
    if (!known) watched.blocked_ns = 0;
  }
  for (auto& [tid, watched] : gone) Finish(watched);
}

void WallSampler::LookAt(pid_t tid, Watched& watched, const process::Schedule& schedule,
                         uint64_t elapsed_ns) {
  Settle(watched);
  const process::Schedule before = std::exchange(watched.schedule, schedule);
  if (schedule != before) watched.is_asleep = false;
  Thread& thread = *watched.thread;
  if (!thread.is_chosen || schedule.running_ns < before.running_ns ||
      schedule.queued_ns < before.queued_ns)
    return;
  watched.queued_ns = schedule.queued_ns - before.queued_ns;
  watched.blocked_ns += static_cast<int64_t>(elapsed_ns - watched.queued_ns -
                                             (schedule.running_ns - before.running_ns));
  PlaceQueuedTime(watched, schedule.turns - before.turns);
  thread.asked_at = clock_.Ticks();
  if (watched.is_asleep || FindStack(tid, watched)) {
    watched.found_ns = std::clamp<int64_t>(watched.blocked_ns, 0, static_cast<int64_t>(elapsed_ns));
    watched.blocked_ns -= static_cast<int64_t>(watched.found_ns);
  }
  const uint64_t most_ns = kMostLooksOwed * std::max<uint64_t>(elapsed_ns, options_.wall_period_ns);
  if (std::cmp_less_equal(watched.blocked_ns, most_ns)) return;
  // A thread that never left its CPU lost the time in some other way, such as to a hypervisor.
  const uint64_t excess_ns = std::exchange(watched.blocked_ns, most_ns) - most_ns;
  if (schedule.turns == before.turns) {
    watched.queued_ns += excess_ns;
  } else {
    Charge(watched, samples_.Marked(proto::CUT_BRIEF_WAITS), excess_ns);
  }
}

// A wait that was seen ends in one turn on a CPU. The other turns may follow any other waits.
void WallSampler::PlaceQueuedTime(Watched& watched, uint64_t turns) {
  watched.queued_at = watched.thread->last_stack;
  if (turns == 0 || watched.queued_at != watched.stack) return;
  watched.thread->last_stack = {};
  const uint64_t unplaced_ns = watched.queued_ns - watched.queued_ns / turns;
  watched.queued_ns -= unplaced_ns;
  if (unplaced_ns != 0) Charge(watched, samples_.Marked(proto::CUT_QUEUED), unplaced_ns);
}

// False if the thread is not blocked. A wait that is over before it has been read must not pass its
// time on to a longer one, or a thread that waits often and briefly would look idle.
bool WallSampler::FindStack(pid_t tid, Watched& watched) {
  constexpr int kMostTries = 4;
  bool was_blocked = false;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const auto before = tries == 0 ? watched.schedule : process::ScheduleOf(pid_, tid);
    watched.thread->asked_at = clock_.Ticks();
    const process::SyscallState where = process::SyscallStateOf(pid_, tid);
    if (where.state == State::kRunnable) {
      // Trying again here would favour threads that wait briefly.
      if (!was_blocked) break;
      continue;
    }
    if (where.state == State::kBlocked && where.sp == 0) {  // It has ended.
      watched.blocked_ns = 0;
      return false;
    }
    // The main thread may have ended, so this goes by a thread that is known to live.
    if (!memory_.valid())
      memory_ = UniqueFd(
          open(fmt::format("/proc/{}/task/{}/mem", pid_, tid).c_str(), O_RDONLY | O_CLOEXEC));
    if (where.state != State::kBlocked || !memory_.valid()) {
      const bool is_ending = process::StatusFile(tid).Words("VmSize").empty();
      if (is_ending || process::ScheduleOf(pid_, tid) != before) return false;
      watched.stack = samples_.Marked(proto::CUT_NOT_SAMPLED);
      return was_denied_ = true;
    }
    was_blocked = true;
    watched.stack = read_stack_(tid, memory_.get(), where, before);
    if (watched.stack == capture::StackId{}) continue;
    watched.thread->last_stack = watched.stack;
    watched.is_asleep = true;
    return true;
  }
  if (was_blocked) watched.stack = samples_.Marked(proto::CUT_BRIEF_WAITS);
  return was_blocked;
}

void WallSampler::Settle(Watched& watched) {
  if (watched.queued_ns != 0) {
    const capture::StackId caller = options_.leaf_only ? capture::StackId{} : watched.queued_at;
    Charge(watched, samples_.Marked(proto::CUT_QUEUED, caller),
           std::exchange(watched.queued_ns, 0));
  }
  if (watched.found_ns != 0) Charge(watched, watched.stack, std::exchange(watched.found_ns, 0));
}

void WallSampler::Charge(Watched& watched, capture::StackId stack, uint64_t nanoseconds) {
  const capture::CellId cell = samples_.CellFor(watched.thread->OwnerWhenAsked(), stack);
  if (cell != watched.cell) Flush(watched);
  watched.cell = cell;
  watched.cell_ns += nanoseconds;
}

void WallSampler::Flush(Watched& watched) {
  if (watched.cell_ns == 0) return;
  samples_.Add(watched.cell, proto::Samples::OFF_CPU,
               std::min(static_cast<int64_t>(looked_ns_), samples_.now_ns()),
               std::exchange(watched.cell_ns, 0));
}

void WallSampler::Finish(Watched& watched) {
  Settle(watched);
  // Up to a period is merely the end of the last wait.
  const bool is_tail = watched.stack != capture::StackId{} &&
                       std::cmp_less(watched.blocked_ns, options_.wall_period_ns);
  if (watched.blocked_ns > 0)
    Charge(watched, is_tail ? watched.stack : samples_.Marked(proto::CUT_BRIEF_WAITS),
           std::exchange(watched.blocked_ns, 0));
  Flush(watched);
}

void WallSampler::EndFile() {
  for (auto& [tid, watched] : watched_) Finish(watched);
}

void WallSampler::CarryOver(const NewIds& ids) {
  for (auto& [tid, watched] : watched_) {
    watched.stack = ids.tables.Keep(watched.stack);
    watched.queued_at = {};
    watched.cell = {};
  }
}

void WallSampler::Flush() {
  for (auto& [tid, watched] : watched_) Flush(watched);
}

}  // namespace dowse::collector
