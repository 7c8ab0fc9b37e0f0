#include "inspect/freeze.h"

#include <sys/wait.h>

#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "arch/registers.h"
#include "process/facts.h"
#include "ptrace/blocked_call.h"
#include "ptrace/helper.h"
#include "ptrace/tracee.h"

namespace dowse::inspect {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestStop = 3s;

bool IsAlive(pid_t tid) {
  const process::StatusFile status(tid);
  return status.exists() && status.state() != 'Z' && status.state() != 'X';
}

std::optional<FrozenThread> SpareIfTransferring(pid_t pid, pid_t tid) {
  const process::SyscallState wait = process::SyscallStateOf(pid, tid);
  // One that a signal has stopped has left its call already.
  if (!ptrace::WouldBeCutShort(wait) || process::StatusFile(tid).state() == 'T')
    return std::nullopt;
  FrozenThread thread{.tid = tid};
  thread.spared = process::ScheduleOf(pid, tid).value_or(process::Schedule{});
  thread.registers.Set(arch::kSp, wait.sp);
  // A buffer that is being written may have no other pointer.
  thread.vectors.assign(wait.arguments.begin(), wait.arguments.end());
  return thread;
}

// All are interrupted before any is waited for. Until then, a signal that is aimed at one that is
// traced could end the wait of one that is not, so those that signals are aimed at come last.
Status StopAtOnce(pid_t pid, const std::vector<pid_t>& tids, Transfers transfers,
                  std::list<ptrace::Tracee>& tracees, std::vector<FrozenThread>& threads) {
  std::vector<std::pair<ptrace::Exposure, pid_t>> ranked;
  ranked.reserve(tids.size());
  for (const pid_t tid : tids) ranked.emplace_back(ptrace::ExposureOf(pid, tid), tid);
  std::ranges::sort(ranked);
  Status failure;
  std::list<ptrace::Tracee> begun;
  for (const auto& [exposure, tid] : ranked) {
    if (auto spared =
            transfers == Transfers::kSpare ? SpareIfTransferring(pid, tid) : std::nullopt) {
      threads.push_back(*std::move(spared));
    } else if (const Status status = begun.emplace_front(tid).BeginSeizing(); !status.ok()) {
      begun.pop_front();
      if (IsAlive(tid)) failure.Update(status);
    }
  }
  const ptrace::Deadline deadline = ptrace::Now() + kLongestStop;
  begun.remove_if([&](ptrace::Tracee& tracee) {
    const Status status = tracee.FinishSeizing(deadline);
    if (status.ok()) {
      const bool is_waiting = tracee.LastCall().state == process::SyscallState::State::kBlocked;
      threads.push_back({tracee.tid(), tracee.registers(), tracee.thread_pointer(), false,
                         is_waiting ? std::vector<uint64_t>() : tracee.VectorRegisters()});
    } else if (IsAlive(tracee.tid())) {
      failure.Update(status);
    } else {
      waitpid(tracee.tid(), nullptr, WNOHANG | __WALL);  // Its end is not over until then.
    }
    return !status.ok();
  });
  tracees.splice(tracees.begin(), begun);
  return failure;
}

// The part of a FrozenThread that is sent as it lies in memory. The vectors follow.
struct FixedPart {
  pid_t tid;
  unwind::Registers registers;
  uint64_t thread_pointer;
  std::optional<process::Schedule> spared;
};

// Runs in the helper. Sends each thread and an empty message, and holds the threads until dowse
// answers. Returns whether it held them that long.
Result<bool> Freeze(pid_t pid, Transfers transfers, ptrace::Parent& parent) {
  std::list<ptrace::Tracee> tracees;
  Result<bool> are_stopped = StopThreads(pid, transfers, tracees, [&](const FrozenThread& thread) {
    return parent.IsRunning() && parent.Send({.bytes = Encode(thread)});
  });
  if (!are_stopped.value_or(false)) return are_stopped;
  return parent.Send({}) && parent.AwaitMessage();
}

Status FreezeOnce(pid_t pid, Transfers transfers,
                  const std::function<Status(std::span<FrozenThread>)>& work) {
  ptrace::Helper helper([&](ptrace::Parent& parent) {
    const Result<bool> has_held = Freeze(pid, transfers, parent);
    if (has_held.value_or(true)) parent.Send({has_held.status()});
  });
  std::vector<FrozenThread> threads;
  ptrace::Message message;
  while ((message = helper.Receive()).status.ok() && !message.bytes.empty())
    threads.push_back(DecodeThread(message.bytes));
  DOWSE_TRY(message.status);
  Status outcome = threads.empty() ? Error("it had ended") : work(threads);
  helper.Send({});
  DOWSE_TRY(helper.Receive().status);
  return outcome;
}

}  // namespace

std::string Encode(const FrozenThread& thread) {
  const FixedPart fixed{thread.tid, thread.registers, thread.thread_pointer, thread.spared};
  return std::string(reinterpret_cast<const char*>(&fixed), sizeof fixed)
      .append(reinterpret_cast<const char*>(thread.vectors.data()), 8 * thread.vectors.size());
}

FrozenThread DecodeThread(std::string_view bytes) {
  FixedPart fixed{};
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&fixed), sizeof fixed));
  std::vector<uint64_t> vectors(bytes.size() / 8);
  bytes.copy(reinterpret_cast<char*>(vectors.data()), bytes.size());
  return {fixed.tid, fixed.registers,    fixed.thread_pointer,
          false,     std::move(vectors), fixed.spared};
}

Result<bool> StopThreads(pid_t pid, Transfers transfers, std::list<ptrace::Tracee>& tracees,
                         const std::function<bool(const FrozenThread&)>& visit) {
  if (!process::Memory(process::LiveThreadOf(pid)).is_open() && errno == EACCES && IsAlive(pid))
    return SystemError("its memory could not be read");
  std::vector<FrozenThread> threads;
  std::set<pid_t> known;
  // Those that still run may start others.
  for (size_t count = SIZE_MAX; std::exchange(count, known.size()) != known.size();) {
    std::vector<pid_t> fresh = process::ThreadsOf(pid);
    std::erase_if(fresh, [&](pid_t tid) { return !known.insert(tid).second; });
    DOWSE_TRY(StopAtOnce(pid, fresh, transfers, tracees, threads));
  }
  // Threads that signals are aimed at are let go first; see sibling_threads.h.
  std::map<pid_t, ptrace::Exposure> exposures;
  for (const ptrace::Tracee& tracee : tracees)
    exposures[tracee.tid()] = ptrace::ExposureOf(pid, tracee.tid());
  tracees.sort([&](const auto& one, const auto& other) {
    return exposures[one.tid()] > exposures[other.tid()];
  });
  return std::ranges::all_of(threads, visit);
}

Status WhileFrozen(pid_t pid, Transfers transfers,
                   const std::function<Status(std::span<FrozenThread>)>& work) {
  constexpr int kMostTries = 4;
  for (int left = kMostTries; left != 0; --left) {
    Status status = FreezeOnce(pid, transfers, work);
    if (status == ptrace::HelperHung()) status = FreezeOnce(pid, transfers, work);
    if (!absl::IsCancelled(status)) return status;
  }
  return Error("dowse kept being stopped, and let the threads go on");
}

}  // namespace dowse::inspect
