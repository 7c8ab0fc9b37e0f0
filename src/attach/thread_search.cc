#include "attach/thread_search.h"

#include <linux/kcmp.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include <algorithm>
#include <thread>
#include <tuple>

#include "arch/registers.h"
#include "process/facts.h"
#include "process/pidfd.h"
#include "ptrace/blocked_call.h"

namespace dowse::attach {
namespace {

using namespace std::chrono_literals;
using wire::Reply;

constexpr auto kLongestStop = 1s;
constexpr auto kBetweenLooks = 100us;
constexpr int kChoosyRounds = 4;

// A child of vfork runs in its parent's memory, on its parent's stack.
bool SharesMemoryWithParent(pid_t pid) {
  return syscall(SYS_kcmp, pid, process::StatusFile(pid).Number("PPid"), KCMP_VM, 0, 0) == 0;
}

}  // namespace

Status NoSafeMoment() {
  return absl::UnavailableError(
      "its threads are always inside libc, the allocator or the loader, in a blocked write, or "
      "without spare stack. Try again later");
}

Result<Answer> ThreadSearch::Run(ptrace::Deadline deadline, ptrace::Parent& parent) {
  // Two that each took a thread would load two agents.
  const UniqueFd lock(open(fmt::format("/proc/{}/mem", target_.pid).c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return absl::UnavailableError("another dowse is attaching to it. Try again");

  constexpr int kMostRefusals = 16;
  int refusals = 0;
  for (;;) {
    if (process::HasExited(target_.pidfd.get())) return Gone();
    was_seized_ = false;
    Result<Answer> reply = LookAtNext();
    if (reply.value_or(Answer{}).reply == Reply::kNotNow) reply = NoSafeMoment();
    // The thread may have been ending, or have just got another tracer. However slow the machine,
    // a lasting refusal must come out as one, since a signal may still work.
    const bool is_refused =
        absl::IsPermissionDenied(reply.status()) && !was_seized_ && ++refusals < kMostRefusals;
    const bool has_time =
        (ptrace::Now() < deadline || rounds_ <= kChoosyRounds) && parent.IsRunning();
    if (!is_refused && !(absl::IsUnavailable(reply.status()) && has_time)) {
      siblings_.HoldAll();
      return reply;
    }
    siblings_.ResumeAll();
    std::this_thread::sleep_for(kBetweenLooks);
    siblings_.Serve();
  }
}

// A thread that is blocked anyway is not held up by us, so those come first. But the first rounds
// are for the least exposed alone.
void ThreadSearch::ListThreads() {
  constexpr size_t kEnough = 8;
  std::vector<std::tuple<bool, ptrace::Exposure, pid_t>> ranked;
  ptrace::Exposure least = ptrace::Exposure::kFromChildren;
  size_t ideal = 0;
  for (const pid_t tid : process::ThreadsOf(target_.pid)) {
    const process::SyscallState where = process::SyscallStateOf(target_.pid, tid);
    const bool is_running = where.state != process::SyscallState::State::kBlocked;
    if (!is_running && (where.sp == 0 || where.pc == 0 || ptrace::WouldBeCutShort(where) ||
                        passed_over_.contains(tid)))
      continue;
    const ptrace::Exposure exposure = ptrace::ExposureOf(target_.pid, tid);
    ranked.emplace_back(is_running, exposure, tid);
    least = std::min(least, exposure);
    if (exposure == ptrace::Exposure::kNone && !is_running && ++ideal == kEnough) break;
  }
  std::ranges::sort(ranked);
  const bool is_choosy = ++rounds_ <= kChoosyRounds;
  for (const auto& [is_running, exposure, tid] : ranked) {
    if (!is_choosy || (exposure == least && turns_.size() < kEnough)) turns_.push_back(tid);
  }
  if (turns_.empty()) passed_over_.clear();
}

Result<Answer> ThreadSearch::LookAtNext() {
  if (turns_.empty()) ListThreads();
  if (turns_.empty() || SharesMemoryWithParent(target_.pid)) return NoSafeMoment();
  const pid_t tid = injection_.tid = turns_.front();
  turns_.pop_front();
  if (!map_) {
    auto map = AddressMap::Of(process::LiveThreadOf(target_.pid), tables_);
    DOWSE_TRY(map.status());
    map_.emplace(*std::move(map));
  }
  const process::SyscallState wait = process::SyscallStateOf(target_.pid, tid);
  if (ptrace::WouldBeCutShort(wait)) return NoSafeMoment();
  OpenLikelyTables(wait, *map_);

  const ptrace::Exposure exposure = ptrace::ExposureOf(target_.pid, tid);
  siblings_.Cover(tid, exposure);
  Result<Answer> reply = StopAndInject(exposure);
  if (safety_ == Safety::kMapIsStale) map_.reset();
  if (safety_ == Safety::kNeedsTables) {
    siblings_.ResumeAll();
    if (OpenTablesFor(snapshot_, *map_)) turns_.push_front(tid);
  }
  if (safety_ == Safety::kUnsafe && snapshot_.wait.state == process::SyscallState::State::kBlocked)
    passed_over_.insert(tid);
  return reply;
}

Result<Answer> ThreadSearch::StopAndInject(ptrace::Exposure expected) {
  ptrace::Tracee tracee(injection_.tid, &siblings_);
  DOWSE_TRY(Look(tracee, injection_.tid, expected));
  const ptrace::StackRoom room = FindStackRoom(snapshot_, *map_);
  // Stopped threads never let go of their locks.
  if (tracee.is_in_stopped_process()) DOWSE_TRY(CheckOtherThreads());
  if (!process::BelongsTo(target_.pid, target_.requester) ||
      process::HasExited(target_.pidfd.get()))
    return Gone();
  DOWSE_TRY(CheckSeccomp(injection_.tid, &tracee));
  LookForCopiesInThread();
  Result<Answer> reply = Inject(tracee, *map_, injection_, room);
  if (!absl::IsFailedPrecondition(reply.status())) return reply;
  safety_ = Safety::kUnsafe;
  return NoSafeMoment();
}

Status ThreadSearch::Look(ptrace::Tracee& tracee, pid_t tid, ptrace::Exposure expected) {
  safety_ = Safety::kSafe;
  const Status seized = tracee.Seize(ptrace::Now() + kLongestStop);
  was_seized_ = seized.ok();
  DOWSE_TRY(seized);
  // If it has forked in the meantime, it must be let go before the child can end.
  if (ptrace::ExposureOf(target_.pid, tid) > expected) return NoSafeMoment();
  snapshot_ = {tracee.registers(), tracee.LastCall(), tracee.thread_pointer(), tid == target_.pid};
  snapshot_.stack = map_->memory().ReadUpTo(snapshot_.registers.values[arch::kSp], kMostStackBytes);
  safety_ = Judge(snapshot_, *map_, injection_.patches.malloc_code());
  return safety_ == Safety::kSafe && tracee.CanRunLibc(map_->memory()) ? Status() : NoSafeMoment();
}

// Only a stop tells which part of a running thread's stack is in use.
void ThreadSearch::LookForCopiesInThread() {
  const arch::RegisterValues& registers = snapshot_.registers.values;
  const process::Region* stack = map_->RegionAt(registers[arch::kSp]);
  injection_.patches.LookForCopies({reinterpret_cast<const char*>(&registers), sizeof registers});
  injection_.patches.LookForCopies(
      std::string_view(snapshot_.stack)
          .substr(0, stack != nullptr ? stack->end - registers[arch::kSp] : 0));
}

Status ThreadSearch::CheckOtherThreads() {
  siblings_.ResumeAll();
  for (const pid_t tid : process::ThreadsOf(target_.pid)) {
    if (tid == injection_.tid || process::StatusFile(tid).state() == 'Z') continue;
    ptrace::Tracee other(tid, &siblings_);
    Status status = Look(other, tid, ptrace::Exposure::kFromChildren);
    if (safety_ == Safety::kUnsafe)
      return Error(
          "it is stopped with a thread inside libc, the allocator or the loader. Continue it "
          "first");
    DOWSE_TRY(status);
  }
  return {};
}

}  // namespace dowse::attach
