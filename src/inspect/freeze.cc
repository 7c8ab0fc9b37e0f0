#include "inspect/freeze.h"

#include <sys/wait.h>

#include <algorithm>
#include <list>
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
  if (!ptrace::WouldBeCutShort(wait)) return std::nullopt;
  FrozenThread thread{.tid = tid};
  thread.spared = process::ScheduleOf(pid, tid).value_or(process::Schedule{});
  thread.registers.Set(arch::kSp, wait.sp);
  // A buffer that is being written may have no other pointer.
  thread.vectors.assign(wait.arguments.begin(), wait.arguments.end());
  return thread;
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
  // Threads that signals are aimed at are stopped last and let go first; see sibling_threads.h.
  std::set<pid_t> known;
  // Those that still run may start others.
  for (size_t count = SIZE_MAX; std::exchange(count, known.size()) != known.size();) {
    std::vector<std::pair<ptrace::Exposure, pid_t>> fresh;
    for (const pid_t tid : process::ThreadsOf(pid)) {
      if (known.insert(tid).second) fresh.emplace_back(ptrace::ExposureOf(pid, tid), tid);
    }
    std::ranges::sort(fresh);
    for (const auto& [exposure, tid] : fresh) {
      auto thread = transfers == Transfers::kSpare ? SpareIfTransferring(pid, tid) : std::nullopt;
      if (!thread) {
        ptrace::Tracee& tracee = tracees.emplace_front(tid);
        if (Status seized = tracee.Seize(ptrace::Now() + kLongestStop); !seized.ok()) {
          if (IsAlive(tid)) return seized;
          waitpid(tid, nullptr, WNOHANG | __WALL);  // Its end is not over until then.
          continue;
        }
        const bool is_waiting = tracee.LastCall().state == process::SyscallState::State::kBlocked;
        thread = {tid, tracee.registers(), tracee.thread_pointer(), false,
                  is_waiting ? std::vector<uint64_t>() : tracee.VectorRegisters()};
      }
      if (!visit(*thread)) return false;
    }
  }
  return true;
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
