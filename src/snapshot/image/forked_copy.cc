#include "snapshot/image/forked_copy.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <linux/close_range.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "attach/injection.h"
#include "attach/safe_point.h"
#include "base/units.h"
#include "process/cgroup.h"
#include "process/facts.h"
#include "process/pidfd.h"
#include "ptrace/helper.h"
#include "wire/seccomp.h"

namespace dowse::snapshot {
namespace {

using namespace std::chrono_literals;

Status NoCopy(const std::string& cause) { return absl::FailedPreconditionError(cause); }

// Each page that the program writes is doubled.
Status CheckRoom(pid_t tid) {
  const process::StatusFile status(tid);
  const uint64_t needed = (status.Number("RssAnon") + 2 * status.Number("VmPTE")) << 10U;
  const auto check = [&](const char* place, uint64_t room, uint64_t wanted) {
    if (room >= wanted) return Status();
    return NoCopy(fmt::format("a copy of it could take {}, and {} has room for {}",
                              FormatBytes(static_cast<double>(wanted)), place,
                              FormatBytes(static_cast<double>(room))));
  };
  // dowse's own tables can be as large as a heap of tiny blocks, but mostly take less than half.
  const bool is_beside_us =
      process::MemoryCgroupOf(tid).folder == process::MemoryCgroupOf(getpid()).folder;
  DOWSE_TRY(check("its cgroup", process::RoomInCgroupOf(tid).value_or(UINT64_MAX),
                  needed + (is_beside_us ? needed / 2 : 0)));
  return check("the host", process::RoomOnHost(), needed + needed / 2);
}

Status CheckForkable(pid_t tid, std::span<const process::MeasuredRegion> regions) {
  // The fork would wait for a thread that is stopped.
  if (std::ranges::any_of(regions, [](const process::MeasuredRegion& region) {
        return region.HasFlag("um") || region.HasFlag("uw") || region.HasFlag("ui");
      }))
    return NoCopy("it handles its own page faults, so it cannot be made to fork");
  return CheckRoom(tid);
}

bool SparesCalls(const ptrace::Tracee& tracee, std::initializer_list<uint32_t> calls) {
  if (process::StatusFile(tracee.tid()).Number("Seccomp") == 0) return true;
  const auto filters = tracee.SeccompFilters();
  if (!filters) return attach::CheckSeccomp(tracee.tid(), &tracee).ok();
  return !filters->empty() && std::ranges::all_of(*filters, [&](const auto& filter) {
    return std::ranges::all_of(calls,
                               [&](uint32_t call) { return wire::seccomp::Spares(filter, call); });
  });
}

pid_t ChildKnownAs(long own_id, pid_t pid, pid_t tid) {
  const std::string children = ReadFile(fmt::format("/proc/{}/task/{}/children", pid, tid));
  const std::vector<std::string> words = absl::StrSplit(children, ' ');
  for (auto word = words.rbegin(); word != words.rend(); ++word) {
    if (pid_t child = 0; absl::SimpleAtoi(*word, &child) && process::OwnIdOf(child) == own_id)
      return child;
  }
  return 0;
}

// All of this runs in the helper.
class CopyKeeper {
 public:
  explicit CopyKeeper(pid_t pid) : pid_(pid) {}

  void Run(ptrace::Parent& parent) {
    const Status forked =
        WithBorrowedThread(500ms, [&](ptrace::Tracee& tracee) { return Fork(tracee); });
    bool is_whole = false;
    if (forked.ok()) {
      Isolate();
      const std::array<uint64_t, 2> facts{static_cast<uint64_t>(copy_.pid), copy_.pause_ns};
      const auto send = [&](const auto& thread) { return parent.Send({.bytes = Encode(thread)}); };
      is_whole = parent.Send({.bytes = {reinterpret_cast<const char*>(&facts), sizeof facts}}) &&
                 std::ranges::all_of(copy_.threads, send) && parent.Send({}) &&
                 parent.AwaitMessage() &&
                 process::ResidentBytesOf(copy_.pid) + process::RegionsOf(copy_.pid).size() != 0;
    }
    const bool is_reaped = own_id_ <= 0 || End();
    if (forked.ok() && !is_whole) {
      parent.Send({Error(
          "its copy was ended early, as by a stop of dowse or a lack of memory. Try again")});
    } else {
      parent.Send({forked, is_reaped ? "reaped" : ""});
    }
  }

 private:
  using Use = std::function<Status(ptrace::Tracee&)>;

  Status WithBorrowedThread(std::chrono::milliseconds patience, const Use& use) {
    Status status;
    for (const auto deadline = ptrace::Now() + patience;
         absl::IsUnavailable(status = TryToBorrow(use)); std::this_thread::sleep_for(10ms)) {
      if (ptrace::Now() > deadline) return NoCopy(MessageOf(status));
    }
    return status;
  }

  Status TryToBorrow(const Use& use) {
    const pid_t live_thread = process::LiveThreadOf(pid_);
    auto map = attach::AddressMap::WithoutLibc(live_thread, tables_);
    if (process::HasExited(pidfd_.get())) return Error("it has ended");
    if (map.libc().signal_return == 0)
      return NoCopy("it has none of libc's code for signals, which a fork needs");
    for (const unwind::Mapping& mapping : map.mappings()) {
      if (map.RoleOf(&mapping) == attach::Role::kLibc) map.OpenTables(mapping);
    }
    const auto start = ptrace::Now();
    Status status = StopAndUse(map, use);
    copy_.pause_ns = std::chrono::nanoseconds(ptrace::Now() - start).count();
    return status;
  }

  Status StopAndUse(const attach::AddressMap& map, const Use& use) {
    std::list<ptrace::Tracee> tracees;
    copy_.threads.clear();
    DOWSE_TRY(
        inspect::StopThreads(pid_, inspect::Transfers::kSpare, tracees, [&](const auto& thread) {
          copy_.threads.push_back(thread);
          return true;
        }).status());
    for (ptrace::Tracee& tracee : tracees) {
      if (!tracee.CanRunLibc(map.memory()) || !map.Knows(map.libc().signal_return)) continue;
      if (!SparesCalls(tracee,
                       {SYS_clone, SYS_wait4, SYS_exit, SYS_rt_sigreturn, SYS_restart_syscall}))
        return NoCopy("it has a seccomp filter that forbids a fork, or that dowse may not read");
      // A bare system call needs no safe point, but only room on a stack.
      const attach::ThreadSnapshot thread{
          tracee.registers(), tracee.LastCall(), tracee.thread_pointer(), tracee.tid() == pid_,
          map.memory().ReadUpTo(tracee.LastCall().sp, attach::kMostStackBytes)};
      if (tracee.Borrow(map.libc().signal_return, attach::FindStackRoom(thread, map)).ok())
        return use(tracee);
    }
    return absl::UnavailableError("its threads are all in a blocked write, or without spare stack");
  }

  Status Fork(ptrace::Tracee& tracee) {
    const pid_t tid = tracee.tid();
    // The copy would be the first process of a namespace, which ends with it.
    if (process::NamespaceOf(tid, "pid_for_children") != process::NamespaceOf(tid, "pid"))
      return NoCopy("its children go to another pid namespace");
    may_close_range_ = process::StatusFile(tid).Number("Seccomp") == 0 ||
                       (tracee.SeccompFilters() && SparesCalls(tracee, {SYS_close_range}));
    if ((own_id_ = tracee.Fork()) <= 0)
      return NoCopy("it cannot fork: " +
                    std::generic_category().message(static_cast<int>(-own_id_)));
    copy_.pid = ChildKnownAs(own_id_, pid_, tid);
    return copy_.pid != 0 ? Status() : NoCopy("its copy cannot be found in /proc");
  }

  // If the program exits or runs another one, the copy must not keep its sockets open.
  void Isolate() const {
    const UniqueFd score(
        open(fmt::format("/proc/{}/oom_score_adj", copy_.pid).c_str(), O_WRONLY | O_CLOEXEC));
    WriteAll(score.get(), "1000");
    int stop = 0;
    const auto step = [&] {
      return syscall(SYS_ptrace, PTRACE_SYSCALL, copy_.pid, 0L, 0L) == 0 &&
             waitpid(copy_.pid, &stop, __WALL) > 0 && WIFSTOPPED(stop) &&
             WSTOPSIG(stop) == (SIGTRAP | 0x80);
    };
    if (waitpid(copy_.pid, &stop, __WALL) <= 0 || !may_close_range_) return;
    auto registers = arch::TracedRegisters::Of(copy_.pid);
    const uint64_t way_out = registers.pc();
    if (!step()) return;
    registers = arch::TracedRegisters::Of(copy_.pid);
    registers.ReplaceSystemCall(SYS_close_range, {0, UINT32_MAX, CLOSE_RANGE_UNSHARE}, way_out);
    if (registers.WriteTo(copy_.pid)) step();
  }

  // Its tracer must have seen its end before its parent can.
  bool End() {
    if (copy_.pid == 0) return false;
    siginfo_t ending{};
    if (waitid(P_PID, copy_.pid, &ending, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0) {
      kill(copy_.pid, SIGKILL);
      waitid(P_PID, copy_.pid, &ending, WEXITED | __WALL);
    }
    const auto reap = [this](ptrace::Tracee& tracee) {
      const long result =
          tracee.SystemCall(SYS_wait4, {static_cast<uint64_t>(own_id_), 0, __WCLONE | WNOHANG});
      return result == own_id_ || result == -ECHILD ? Status() : absl::UnavailableError("");
    };
    return WithBorrowedThread(3s, reap).ok() || process::HasExited(pidfd_.get());
  }

  pid_t pid_;
  UniqueFd pidfd_ = process::OpenPidfd(pid_);
  attach::TableCache tables_;
  ForkedCopy copy_;
  long own_id_ = 0;
  bool may_close_range_ = false;
};

}  // namespace

Result<bool> WithForkedCopy(pid_t pid, std::span<const process::MeasuredRegion> regions,
                            const std::function<Status(const ForkedCopy&)>& work) {
  DOWSE_TRY(CheckForkable(process::LiveThreadOf(pid), regions));
  ptrace::Helper helper([pid](ptrace::Parent& parent) { CopyKeeper(pid).Run(parent); });
  ptrace::Message message = helper.Receive();
  DOWSE_TRY(message.status);
  std::array<uint64_t, 2> facts{};
  message.bytes.copy(reinterpret_cast<char*>(&facts), sizeof facts);
  ForkedCopy copy{.pid = static_cast<pid_t>(facts[0]), .pause_ns = facts[1]};
  while ((message = helper.Receive()).status.ok() && !message.bytes.empty())
    copy.threads.push_back(inspect::DecodeThread(message.bytes));
  DOWSE_TRY(message.status);
  const Status outcome = work(copy);
  helper.Send({});
  DOWSE_TRY((message = helper.Receive()).status);
  DOWSE_TRY(outcome);
  return !message.bytes.empty();
}

}  // namespace dowse::snapshot
