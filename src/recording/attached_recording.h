// A recording of processes that dowse did not start. A thread of its own finds them, attaches to
// them and at the end detaches, so no caller ever waits on a process.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "attach/attacher.h"
#include "recording/recording.h"

namespace dowse::recording {

class AttachedRecording {
 public:
  // These are called on other threads.
  struct Notices {
    std::function<Result<UniqueFd>()> open_file;  // Only once there is something to record.

    // Every process that was running has been tried. With an error, nothing is recorded.
    std::function<void(const Status&, const std::vector<std::string>& warnings)> on_started;
    std::function<void(const std::string&)> on_warning;
    std::function<void()> on_ended;  // The capture is complete and all processes are detached.
  };

  static Result<std::unique_ptr<AttachedRecording>> SetUp(Plan plan, attach::Requester requester);

  AttachedRecording(std::unique_ptr<Recording> recording, attach::Requester requester,
                    attach::Payload payload);
  AttachedRecording(const AttachedRecording&) = delete;
  AttachedRecording& operator=(const AttachedRecording&) = delete;
  ~AttachedRecording() { Stop(); }

  void Start(Notices notices);
  void Stop();

  // For a prepared process that is starting. Nothing if this recording does not want it.
  std::optional<wire::AttachRequest> RequestFor(pid_t pid);

  collector::Collector& collector() { return recording_->collector(); }
  const Plan& plan() const { return recording_->plan(); }

 private:
  using Time = std::chrono::steady_clock::time_point;

  struct Candidate {
    attach::Target target;
    Time last_chance;
    std::string image;  // What it ran when the patches were planned.
    attach::ProcessPatches patches;
  };

  struct Seen {
    uint64_t scans = 0;
    std::string tried_as;    // What it ran then.
    bool was_taken = false;  // By another recording.
  };

  void Run();
  Status TakeRunning();
  void Watch();
  void Scan(bool is_first);
  void TryCandidates();
  attach::ProcessPatches PlanPatches(pid_t pid);
  void GiveUp(pid_t pid, const Status& why);
  Status EnsureCollecting();
  void Detach(std::vector<collector::Survivor> survivors);
  attach::Attacher MakeAttacher();

  // False once the recording is to stop.
  bool SleepUntil(Time time);

  const attach::Requester requester_;
  const attach::Payload payload_;
  std::unique_ptr<Recording> recording_;
  Notices notices_;

  // These belong to the thread.
  patching::Planner planner_{plan().options.pools};
  std::map<pid_t, Candidate> candidates_;
  absl::flat_hash_map<pid_t, Seen> seen_;
  std::vector<std::string> refusals_;
  uint64_t attached_ = 0;
  bool is_collecting_ = false;
  Status failure_;
  Time end_ = Time::max();

  std::mutex mutex_;
  std::condition_variable stop_asked_;
  bool is_stopping_ = false;
  Status collector_failure_;
  std::jthread thread_;
};

}  // namespace dowse::recording
