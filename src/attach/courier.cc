#include "attach/courier.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include <algorithm>
#include <deque>
#include <set>
#include <thread>

#include "attach/injection.h"
#include "attach/safe_point.h"
#include "attach/waking.h"
#include "process/facts.h"
#include "process/pidfd.h"
#include "wire/listening.h"

namespace dowse::attach {
namespace {

using namespace std::chrono_literals;
using wire::Reply;

constexpr auto kLongestStop = 200ms;
constexpr auto kBetweenLooks = 100us;

Status NoSafeMoment() {
  return absl::UnavailableError(
      "its threads are always inside libc, the allocator or the loader, or in a blocked write. Try "
      "again later");
}

Status StatusOf(const Result<Reply>& reply) {
  DOWSE_TRY(reply.status());
  switch (*reply) {
    case Reply::kDone:
    case Reply::kNotLoaded:  // So there was nothing to detach.
      return {};
    case Reply::kBusy:
      return absl::AlreadyExistsError("another dowse is recording it. Stop that recording first");
    case Reply::kNotNow:
      return NoSafeMoment();
    case Reply::kOtherVersion:
      return Error(
          "it holds the agent of another version of dowse. Use that version, or restart it");
    case Reply::kSandboxed:
      return ForbiddenBySeccomp();
    default:
      return Error("its agent cannot reach dowse. It may have no descriptor or address space left");
  }
}

// A child of vfork runs in its parent's memory, on its parent's stack.
bool SharesMemoryWithParent(pid_t pid) {
  return syscall(SYS_kcmp, pid, process::StatusFile(pid).Number("PPid"), KCMP_VM, 0, 0) == 0;
}

// Stops one thread after another, each for a moment, until one is at a safe point.
class Search {
 public:
  Search(const Target& target, Injection injection, TableCache& tables)
      : target_(target), injection_(std::move(injection)), tables_(tables) {}

  Status Run(Deadline deadline) {
    constexpr int kMostRefusals = 16;
    int refusals = 0;
    bool is_refused = false;
    Status status;
    do {
      if (process::HasExited(target_.pidfd.get())) return Gone();
      was_seized_ = false;
      status = LookAtNext();
      // The thread may have been ending, or have just got another tracer. However slow the machine,
      // a lasting refusal must come out as one, since a signal may still work.
      is_refused = absl::IsPermissionDenied(status) && !was_seized_ && ++refusals < kMostRefusals;
      if (!absl::IsUnavailable(status) && !is_refused) return status;
      std::this_thread::sleep_for(kBetweenLooks);
    } while (Now() < deadline || is_refused);
    return status;
  }

 private:
  // A thread that is blocked anyway is not held up by us, so those come first.
  void ListThreads() {
    constexpr size_t kEnoughBlocked = 8;
    size_t blocked = 0;
    for (const pid_t tid : process::ThreadsOf(target_.pid)) {
      const process::Whereabouts where = process::WhereaboutsOf(target_.pid, tid);
      if (where.state != process::Whereabouts::State::kBlocked) {
        turns_.push_back(tid);
      } else if (where.sp != 0 && where.pc != 0 && !WouldBeCutShort(where) &&
                 !passed_over_.contains(tid)) {
        turns_.insert(turns_.begin() + static_cast<ptrdiff_t>(blocked++), tid);
        if (blocked == kEnoughBlocked) break;
      }
    }
    if (turns_.empty()) passed_over_.clear();
  }

  Status LookAtNext() {
    if (turns_.empty()) ListThreads();
    if (turns_.empty() || SharesMemoryWithParent(target_.pid)) return NoSafeMoment();
    injection_.tid = turns_.front();
    turns_.pop_front();
    if (!map_) {
      auto map = AddressMap::Of(process::LiveThreadOf(target_.pid), tables_);
      DOWSE_TRY(map.status());
      map_.emplace(*std::move(map));
    }
    const process::Whereabouts wait = process::WhereaboutsOf(target_.pid, injection_.tid);
    if (WouldBeCutShort(wait)) return NoSafeMoment();
    OpenLikelyTables(wait, *map_);
    Status status = StopAndInject();
    if (safety_ == Safety::kMapIsStale) map_.reset();
    if (safety_ == Safety::kNeedsTables && OpenTablesFor(snapshot_, *map_))
      turns_.push_front(injection_.tid);
    if (safety_ == Safety::kUnsafe && snapshot_.wait.state == process::Whereabouts::State::kBlocked)
      passed_over_.insert(injection_.tid);
    return status;
  }

  Status StopAndInject() {
    Tracee tracee(injection_.tid);
    DOWSE_TRY(Look(tracee));
    const StackRoom room = FindStackRoom(snapshot_, *map_);
    // Stopped threads never let go of their locks.
    if (tracee.is_in_stopped_process()) DOWSE_TRY(CheckOtherThreads());
    if (!BelongsTo(target_.pid, target_.requester) || process::HasExited(target_.pidfd.get()))
      return Gone();
    DOWSE_TRY(CheckSeccomp(injection_.tid, &tracee));
    return StatusOf(Inject(tracee, *map_, injection_, room));
  }

  Status Look(Tracee& tracee) {
    safety_ = Safety::kSafe;
    const Status seized = tracee.Seize(Now() + kLongestStop);
    was_seized_ = seized.ok();
    DOWSE_TRY(seized);
    snapshot_ = {tracee.registers(), tracee.LastCall(), tracee.thread_pointer(),
                 injection_.tid == target_.pid};
    snapshot_.stack =
        map_->memory().ReadUpTo(snapshot_.registers.values[unwind::kSp], kMostStackBytes);
    safety_ = Judge(snapshot_, *map_);
    return safety_ == Safety::kSafe && tracee.CanRunLibc(map_->memory()) ? Status()
                                                                         : NoSafeMoment();
  }

  Status CheckOtherThreads() {
    for (const pid_t tid : process::ThreadsOf(target_.pid)) {
      if (tid == injection_.tid || process::StatusFile(tid).state() == 'Z') continue;
      Tracee other(tid);
      Status status = Look(other);
      if (safety_ == Safety::kUnsafe)
        return Error(
            "it is stopped with a thread inside libc, the allocator or the loader. Continue it "
            "first");
      DOWSE_TRY(status);
    }
    return {};
  }

  const Target& target_;
  Injection injection_;
  TableCache& tables_;
  std::optional<AddressMap> map_;
  std::deque<pid_t> turns_;
  std::set<pid_t> passed_over_;
  ThreadSnapshot snapshot_;
  Safety safety_ = Safety::kSafe;
  bool was_seized_ = false;
};

}  // namespace

Status Courier::Deliver(const Target& target, wire::Order order,
                        std::chrono::milliseconds patience) {
  const Deadline deadline = Now() + patience;
  DOWSE_TRY(CheckProgram(target.pid));
  const pid_t tid = process::LiveThreadOf(target.pid);
  order.config.collector_uid = process::UidAsSeenBy(tid, geteuid());
  Status status = may_ptrace_ ? CheckPtrace(target.pid)
                              : absl::PermissionDeniedError(
                                    "it is not prepared. Start it with libdowse.so.1 in "
                                    "LD_PRELOAD, or leave out --no-ptrace");
  if (status.ok()) {
    Injection injection{payload_, order, target.pid};
    if (const ino_t network = process::NamespaceOf(tid, "net");
        order.verb == wire::Verb::kAttach && network != process::NamespaceOf(getpid(), "net")) {
      injection.take_socket = [&, network](UniqueFd socket) {
        if (wire::Listen(socket.get(), order.config.socket_id)) listen_(std::move(socket), network);
      };
    }
    std::jthread([&] {
      const Status survived =
          Attempt([&] { status = Search(target, injection, tables_).Run(deadline); });
      if (!survived.ok()) status = survived;
    }).join();
    if (absl::IsDeadlineExceeded(status)) return absl::UnavailableError(status.message());
  }
  if (!absl::IsPermissionDenied(status) || !IsPrepared(target.pid)) return status;
  while (absl::IsUnavailable(status = StatusOf(Wake(target, order))) && Now() < deadline)
    std::this_thread::sleep_for(kBetweenLooks);
  return process::HasExited(target.pidfd.get()) && !status.ok() ? Gone() : status;
}

}  // namespace dowse::attach
