// One recording, from the socket that agents connect to, to the capture file.
//
// This is the thread that runs it, and all that other threads may ask of it. The loop decides when
// things happen; session/session.h does them.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "collector/common/options.h"
#include "collector/guardrails/cost_control.h"
#include "collector/guardrails/guardrail_policy.h"
#include "collector/rings/waker.h"
#include "collector/session/session.h"

namespace dowse::collector {

struct Progress {
  uint64_t elapsed_ns = 0;
  std::vector<pid_t> pids;  // Being recorded now.
  uint64_t attached = 0;    // So far.
  double live_bytes = 0;
  double allocated_bytes = 0;
  Usage usage;  // Only in a daemon.
};

class Collector {
 public:
  // Listens, but starts no thread, so the caller may still fork.
  static Result<std::unique_ptr<Collector>> Create(const Options& options);

  explicit Collector(std::unique_ptr<Session> session) : session_(std::move(session)) {}
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector();

  // What agents need in order to join.
  const wire::Config& config() const { return session_->config(); }

  // Before `Start`, name either the command, which must not be running yet, or the targets.
  void Expect(pid_t pid, const std::vector<std::string>& command, wire::Obstacle obstacle);
  void DescribeTargets(const std::string& words) { session_->start().set_targets(words); }

  // Before `Start`, if it is one of a daemon's recordings. Its guardrails then count only its own
  // use. `warn` is called on other threads.
  void JoinDaemon(std::function<void(const std::string&)> warn) { warn_ = std::move(warn); }

  // Before `Start`. Returns the socket for the command to inherit as SYSPROF_CONTROL_FD.
  Result<UniqueFd> ServeSysprof() { return session_->ServeSysprof(); }

  // These are called from other threads.
  struct Notices {
    std::function<Result<UniqueFd>()> open_file;               // For each file after the first.
    std::function<void(const Status&)> on_failure;             // The recording has stopped.
    std::function<void(capture::proto::Obstacle)> on_silence;  // The command has no agent in time.
  };
  void Start(UniqueFd file, Notices notices);

  // Any thread may call these, at any time. Once the recording has stopped they do nothing.

  // The caller has reaped a process, and so knows its status on any kernel.
  void NoteReaped(pid_t pid, int wait_status);
  void NoteSkipped(pid_t pid, std::vector<std::string> command, Status why);
  void ListenAlso(UniqueFd socket, ino_t network);
  void ApplyRemedy(Remedy remedy);

  // An empty name becomes "dump-N".
  using OnDump = CaptureOutput::OnDump;
  void Dump(std::string name, OnDump on_taken);
  Progress progress();

  // Calls this once all up to a moment, which it is told, is written with its names.
  void WhenNamed(std::function<void(uint64_t time_ns)> then);

  // Waits until the processes so far are in the file. False if the recording stops first.
  bool AwaitWritten();

  // Counts what is left and lets go of all processes. Those that still run are given `ending`.
  std::vector<Survivor> Stop(capture::proto::Ending ending);

  // Stops, and waits for the names and for the file.
  void Finish(capture::proto::Ending ending);

 private:
  struct WantedDump {
    std::string name;
    OnDump on_taken;
  };

  void Post(std::function<void()> task);
  void Run();
  bool RunRound();
  void Sleep(uint64_t now_ns);
  void Conclude();
  void Disconnect();
  void DoChores(uint64_t now_ns);
  void TakeDumps();
  void CheckGuardrails();
  void Apply(const Remedy& remedy);
  void Rotate();
  void RetryFile();
  void Warn(const std::string& text) const;
  void SampleWall();
  void LookForHangs();
  void PublishProgress();

  Notices notices_;
  std::function<void(const std::string&)> warn_;  // Only in a daemon.
  pid_t unacknowledged_pid_ = 0;
  std::unique_ptr<Session> session_;
  std::optional<CostControl> costs_;
  std::optional<GuardrailPolicy> guardrails_;
  std::string guardrail_hit_;
  uint64_t next_hang_look_ns_ = session_->options().watches_locks ? 0 : UINT64_MAX;
  uint64_t hang_look_cost_ns_ = 0;
  uint64_t wall_look_cost_ns_ = 0;
  uint64_t next_wall_ns_ = session_->options().wall_period_ns != 0 ? 0 : UINT64_MAX;
  uint64_t next_dump_ns_ = session_->options().first_dump_ns;
  uint64_t chores_ns_ = 0;
  uint32_t dump_count_ = 0;
  std::vector<WantedDump> wanted_dumps_;
  std::vector<std::function<void()>> wanted_flushes_;
  std::vector<std::function<void(uint64_t)>> wanted_names_;
  std::vector<Survivor> survivors_;

  std::mutex mutex_;
  std::optional<Waker> waker_;
  std::vector<std::function<void()>> tasks_;
  std::vector<std::pair<pid_t, int>> reaped_;
  Progress progress_;
  bool has_stopped_ = false;
  capture::proto::Ending final_ending_{};  // Written before `is_finishing_` is raised.
  std::atomic<bool> is_finishing_ = false;
  std::jthread thread_;
};

}  // namespace dowse::collector
