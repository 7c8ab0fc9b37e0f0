#include "inspect/freeze.h"

#include <future>
#include <map>
#include <set>

#include "attach/safe_point.h"
#include "attach/tracee.h"
#include "process/facts.h"

namespace dowse::inspect {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestStop = 3s;

bool IsAlive(pid_t tid) {
  const process::StatusFile status(tid);
  return status.exists() && status.state() != 'Z' && status.state() != 'X';
}

std::optional<FrozenThread> SpareIfTransferring(pid_t pid, pid_t tid) {
  const process::Whereabouts wait = process::WhereaboutsOf(pid, tid);
  if (!attach::WouldBeCutShort(wait)) return std::nullopt;
  FrozenThread thread{.tid = tid};
  thread.spared = process::ScheduleOf(pid, tid).value_or(process::Schedule{});
  thread.registers.Set(unwind::kSp, wait.sp);
  // A buffer that is being written may have no other pointer.
  thread.vectors.assign(wait.arguments.begin(), wait.arguments.end());
  return thread;
}

Status FreezeAndWork(pid_t pid, Transfers transfers,
                     const std::function<Status(std::span<FrozenThread>)>& work) {
  std::map<pid_t, attach::Tracee> tracees;
  std::vector<FrozenThread> threads;
  // Those that still run may start others.
  for (size_t known = SIZE_MAX; std::exchange(known, tracees.size()) != tracees.size();) {
    for (const pid_t tid : process::ThreadsOf(pid)) {
      const auto [entry, is_new] = tracees.try_emplace(tid, tid);
      if (!is_new) continue;
      if (auto spared =
              transfers == Transfers::kSpare ? SpareIfTransferring(pid, tid) : std::nullopt) {
        threads.push_back(*std::move(spared));
        continue;
      }
      attach::Tracee& tracee = entry->second;
      if (Status seized = tracee.Seize(attach::Now() + kLongestStop); !seized.ok()) {
        if (IsAlive(tid)) return seized;
        continue;
      }
      const bool is_waiting = tracee.LastCall().state == process::Whereabouts::State::kBlocked;
      threads.push_back({tid, tracee.registers(), tracee.thread_pointer(), false,
                         is_waiting ? std::vector<uint64_t>() : tracee.VectorRegisters()});
    }
  }
  return threads.empty() ? Error("it had ended") : work(threads);
}

}  // namespace

Status WhileFrozen(pid_t pid, Transfers transfers,
                   const std::function<Status(std::span<FrozenThread>)>& work) {
  const std::lock_guard lock(WaitingMutex());
  return std::async(std::launch::async, FreezeAndWork, pid, transfers, std::cref(work)).get();
}

std::mutex& WaitingMutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace dowse::inspect
