#include "collector/locks/hang_watch.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "attach/target.h"
#include "inspect/freeze.h"
#include "process/facts.h"

namespace dowse::collector {
namespace {

using State = process::SyscallState::State;

bool MayBeFutex(const process::SyscallState& where) {
  return where.state == State::kBlocked &&
         (where.system_call == SYS_futex || where.system_call == SYS_restart_syscall);
}

}  // namespace

bool HangWatch::IsProcessEnding() const {
  const process::StatusFile status(process::LiveThreadOf(pid_));
  return status.Words("VmSize").empty() ||
         status.Words("CoreDumping") == std::vector<std::string>{"1"};
}

std::vector<LongWait> HangWatch::Look(uint64_t ticks, uint64_t ticks_per_second) {
  if (IsProcessEnding()) return {};
  std::vector<LongWait> unreported = TakeEnded();
  auto gone = std::exchange(watched_, {});
  for (const pid_t tid : process::ThreadsOf(pid_)) {
    const auto schedule = process::ScheduleOf(pid_, tid);
    if (!schedule) continue;
    auto known = gone.extract(tid);
    LookAt(tid, watched_[tid] = known ? std::move(known.mapped()) : Watched{}, *schedule, ticks);
  }
  for (auto& [tid, watched] : gone) {
    if (watched.wait) ended_.push_back(*watched.wait);
    if (watched.thread != nullptr) tids_.erase(watched.thread->tid);
  }
  for (auto& [tid, watched] : watched_) {
    if (!watched.wait) continue;
    watched.wait->until = ticks;
    FindOwner(*watched.wait, ticks_per_second);
  }
  return unreported;
}

void HangWatch::LookAt(pid_t tid, Watched& watched, const process::Schedule& schedule,
                       uint64_t ticks) {
  if (std::exchange(watched.schedule, schedule) == schedule && watched.still_since != 0) {
    if (!watched.is_examined && !watched.wait) Examine(tid, watched);
    return;
  }
  watched.still_since = ticks;
  watched.is_examined = false;
  if (!watched.wait) return;
  // A signal, or an attach, may have woken it for a moment.
  const process::SyscallState where = process::SyscallStateOf(pid_, tid);
  if (!MayBeFutex(where) || where.sp != watched.wait->where.sp ||
      where.arguments[0] != watched.wait->where.arguments[0]) {
    ended_.push_back(*watched.wait);
    watched.wait.reset();
  }
}

int HangWatch::MemoryThrough(pid_t tid) {
  if (!memory_.valid())
    memory_ = UniqueFd(
        open(fmt::format("/proc/{}/task/{}/mem", pid_, tid).c_str(), O_RDONLY | O_CLOEXEC));
  return memory_.get();
}

Thread& HangWatch::ThreadOf(pid_t tid, Watched& watched) {
  if (watched.thread == nullptr) {
    watched.thread = threads_.Find(process::OwnIdOf(tid), process::NameOf(pid_, tid));
    tids_[watched.thread->tid] = tid;
  }
  return *watched.thread;
}

void HangWatch::Examine(pid_t tid, Watched& watched) {
  const process::SyscallState where = process::SyscallStateOf(pid_, tid);
  was_denied_ |= where.state == State::kUnknown && !process::HasBegunToExit(pid_, tid) &&
                 process::ScheduleOf(pid_, tid) == watched.schedule;
  watched.is_examined = where.state != State::kRunnable;
  watched.stack = {};
  if (!MayBeFutex(where)) return;
  watched.stack = read_stack_(tid, MemoryThrough(tid), where, watched.schedule);
  if (tree_.RowOf(watched.stack).second !=
      capture::StackTree::FrameOf(capture::proto::CUT_WAIT_LOCK))
    return;
  ThreadOf(tid, watched);
  watched.wait = LongWait{watched.thread, watched.stack, where, watched.still_since};
}

void HangWatch::FindOwner(LongWait& wait, uint64_t ticks_per_second) {
  const int32_t earlier = wait.lock.owner;
  wait.lock = LockAwaitedBy(wait.where, memory_.get());
  wait.owner = nullptr;
  if (wait.lock.owner != earlier) wait.owner_stack = {};
  if (wait.lock.owner == 0) return;
  if (!tids_.contains(wait.lock.owner)) {
    for (auto& [tid, watched] : watched_) ThreadOf(tid, watched);
  }
  const auto known = tids_.find(wait.lock.owner);
  if (known == tids_.end() || process::HasBegunToExit(pid_, known->second)) return;
  const pid_t tid = known->second;
  Watched& owner = watched_.at(tid);
  wait.owner = owner.thread;
  if (!owner.is_examined || owner.stack == capture::StackId{}) {
    const process::SyscallState where = process::SyscallStateOf(pid_, tid);
    if (where.state == State::kBlocked) {
      owner.stack = read_stack_(tid, memory_.get(), where, owner.schedule);
    } else if (wait.owner_stack == capture::StackId{} && owner.stopped_at < wait.since &&
               wait.until - wait.since >= ticks_per_second) {
      owner.stopped_at = wait.until;
      owner.stack = ReadRunning(tid);
    } else if (owner.stopped_at < wait.since) {
      owner.stack = {};
    }
  }
  if (owner.stack != capture::StackId{}) wait.owner_stack = owner.stack;
}

// The one case in which threads are stopped: an owner that has computed for a whole second.
capture::StackId HangWatch::ReadRunning(pid_t tid) {
  capture::StackId stack{};
  if (!attach::CheckPtrace(pid_).ok()) return stack;
  inspect::WhileFrozen(pid_, inspect::Transfers::kSpare, [&](auto threads) {
    const auto found = std::ranges::find(threads, tid, &inspect::FrozenThread::tid);
    if (found == threads.end()) return Status();
    const arch::RegisterValues& registers = found->registers.values;
    stack = read_stack_(tid, memory_.get(),
                        {State::kBlocked, registers[arch::kSp], registers[arch::kPc]},
                        process::ScheduleOf(pid_, tid));
    stack = tree_.RowOf(stack).first;  // It waits for nothing.
    return Status();
  }).IgnoreError();
  return stack;
}

void HangWatch::NoteEnded(const Thread& thread, uint64_t ticks) {
  const auto is_it = [&](const LongWait& wait) {
    return wait.thread->tid == thread.tid && wait.since <= ticks;
  };
  std::erase_if(ended_, is_it);
  const auto known = tids_.find(thread.tid);
  if (known == tids_.end()) return;
  if (std::optional<LongWait>& wait = watched_.at(known->second).wait; wait && is_it(*wait))
    wait.reset();
}

std::vector<LongWait> HangWatch::Waiting() const {
  std::vector<LongWait> waits;
  for (const auto& [tid, watched] : watched_) {
    if (watched.wait) waits.push_back(*watched.wait);
  }
  return waits;
}

void HangWatch::CarryOver(const NewIds& ids) {
  for (auto& [tid, watched] : watched_) {
    watched.stack = {};
    if (!watched.wait) continue;
    watched.wait->stack = ids.tables.Keep(watched.wait->stack);
    watched.wait->owner_stack = ids.tables.Keep(watched.wait->owner_stack);
  }
}

}  // namespace dowse::collector
