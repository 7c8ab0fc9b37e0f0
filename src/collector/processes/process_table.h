// Who is in the recording: each program image, where it came from and how it ended.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/processes/admission.h"
#include "collector/processes/pipeline.h"
#include "process/oom_watch.h"

namespace dowse::collector {

inline constexpr size_t kMaxProcesses = 1'000'000;

struct Survivor {
  pid_t pid;
  UniqueFd pidfd;
};

class ProcessTable {
 public:
  using MakePipeline = std::function<std::unique_ptr<Pipeline>(
      capture::ProcessId, pid_t, std::unique_ptr<SharedView>, UniqueFd executable)>;

  // Each process's pidfd is added to `epoll`, with its id as the data.
  ProcessTable(const Options& options, const Clock& clock, const Aggregator& aggregator,
               ModuleTable& modules, MakePipeline make_pipeline, int epoll)
      : options_(options),
        clock_(clock),
        aggregator_(aggregator),
        modules_(modules),
        make_pipeline_(std::move(make_pipeline)),
        epoll_(epoll) {}

  // The command that the launcher is about to start. It counts as unseen until its agent says
  // hello.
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

  // Follows everybody's RSS. Returns those that wait at their exit for a last look, or `all`.
  std::vector<capture::ProcessId> WatchMemory(bool all);

  // For a process with an agent. Its pipeline lasts until `RetireEnded`.
  Pipeline& PipelineOf(capture::ProcessId process) { return *members_.at(process).pipeline; }
  const capture::proto::Process& FactsOf(capture::ProcessId process) const {
    return facts_.at(process);
  }

  // Lets go of the processes whose last record has been counted.
  void RetireEnded();

  // The recording ends; whoever still runs is left with this ending.
  void Abandon(capture::proto::Ending ending);

  // Flushes the pipelines, and adds the processes that have changed.
  void Flush(capture::proto::Update& update);

  // Nothing if the process has an agent, or has ended.
  std::optional<capture::proto::Obstacle> WhyNoAgentIn(pid_t pid) const;

  // As in Consumer. The next flush repeats all running processes for the new file.
  void EndFile();
  void CarryOver(Renumbering& renumbering);

  // Those with an agent that are still running.
  std::vector<pid_t> RecordedPids() const;
  std::vector<Survivor> TakeSurvivors();

  std::vector<Pipeline*> pipelines() const;
  std::vector<const AgentChannel*> agents() const;
  uint64_t attached() const { return attached_; }
  double allocated_bytes() const;
  uint64_t heap_samples() const;
  uint64_t refused() const { return refused_; }

 private:
  struct Member {
    UniqueFd pidfd;
    std::unique_ptr<Pipeline> pipeline;  // Null if the heap cannot be seen.
    process::OomWatch::Watched oom;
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

  const Options& options_;
  const Clock& clock_;
  const Aggregator& aggregator_;
  ModuleTable& modules_;
  MakePipeline make_pipeline_;
  int epoll_;
  process::OomWatch oom_;
  SurveyTurns survey_turns_;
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
