// Who is in the recording: each program image, where it came from and how it ended.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/processes/pipeline.h"
#include "collector/output/file_tables.h"
#include "collector/processes/listener.h"

namespace dowse::collector {

inline constexpr size_t kMaxProcesses = 1'000'000;

struct Survivor {
  pid_t pid;
  UniqueFd pidfd;
};

class ProcessTable {
 public:
  // Each process's pidfd is added to `epoll`, with its id as the data.
  ProcessTable(Ledger& ledger, uint32_t ring_bytes, int epoll)
      : ledger_(ledger), ring_bytes_(ring_bytes), epoll_(epoll) {}

  // The command that the launcher is about to start. It counts as unseen until its agent greets us.
  void Expect(pid_t pid, std::vector<std::string> command, wire::Obstacle obstacle);

  // A process that was wanted, but could not be attached to.
  void Skip(pid_t pid, std::vector<std::string> command, const Status& why);

  // What that pid runs now. Zero for a process that the recording does not follow.
  capture::ProcessId FindOrExpect(pid_t pid);
  bool Has(capture::ProcessId process) const { return members_.contains(process); }

  void Admit(Arrival arrival);
  void NoteExit(capture::ProcessId process);
  void NoteReaped(pid_t pid, int wait_status);

  // Enters the programs that were announced before an exec, once it is clear that it succeeded.
  void ConfirmExecs(bool all);

  // Follows everybody's RSS. Those that are exiting, or `all`, get their last look.
  void WatchMemory(bool all, const std::function<void()>& catch_up);

  // Lets go of the processes whose last record has been counted.
  void RetireEnded();

  // The recording ends; whoever still runs is left with this ending.
  void Abandon(capture::proto::Ending ending);

  // Adds the processes that have changed, and their peaks, to the ledger's update.
  void Flush();

  // Nothing if the process has an agent, or has ended.
  std::optional<capture::proto::Obstacle> WhyNoAgentIn(pid_t pid) const;

  // For a new file: the ledger forgets all that no running process refers to. Call `CloseTime`
  // before the last flush of the old file.
  void CloseTime();
  void CarryOver();

  // Those with an agent that are still running.
  std::vector<pid_t> RecordedPids() const;
  std::vector<Survivor> TakeSurvivors();

  std::vector<Pipeline*> pipelines() const;
  uint64_t attached() const { return attached_; }
  double allocated_bytes() const;
  uint64_t heap_samples() const;
  uint64_t refused() const { return refused_; }

 private:
  struct Member {
    UniqueFd pidfd;
    std::unique_ptr<Pipeline> pipeline;  // Null if the heap cannot be seen.
    bool is_ending = false;
  };

  capture::ProcessId Predecessor(const Arrival& arrival) const;
  void Enter(Arrival arrival);
  void Fill(capture::ProcessId process, Arrival arrival);
  bool ConfirmExec(pid_t pid);
  void Forget(capture::ProcessId process);
  void End(capture::ProcessId process, uint64_t time);
  void SetEnding(capture::ProcessId process, int wait_status);
  void JudgeKill(capture::ProcessId process);

  Ledger& ledger_;
  uint32_t ring_bytes_;
  int epoll_;
  absl::node_hash_map<capture::ProcessId, capture::proto::Process> facts_;
  uint32_t last_id_ = 0;
  std::map<capture::ProcessId, Member> members_;
  absl::flat_hash_map<pid_t, capture::ProcessId> latest_by_pid_;
  absl::flat_hash_map<uint64_t, capture::ProcessId> by_key_;
  std::map<pid_t, Arrival> announced_execs_;
  absl::flat_hash_map<capture::ProcessId, process::OomWatch::Watched> unjudged_;  // Not yet reaped.
  std::vector<capture::ProcessId> changed_;
  uint64_t refused_ = 0;
  uint64_t attached_ = 0;
  double retired_allocated_bytes_ = 0;
  uint64_t retired_heap_samples_ = 0;
};

}  // namespace dowse::collector
