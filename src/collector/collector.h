// One recording, from the socket that agents greet to the capture file.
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

#include "collector/bookkeeper.h"
#include "collector/capture_writer.h"
#include "collector/frame_namer.h"
#include "collector/ledger.h"
#include "collector/listener.h"
#include "collector/options.h"
#include "collector/roster.h"
#include "collector/waker.h"

namespace dowse::collector {

class Collector {
 public:
  // Listens, but starts no thread, so the caller may still fork.
  static Result<std::unique_ptr<Collector>> Create(const Options& options);

  Collector(const Options& options, UniqueFd epoll);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector();

  // What agents need in order to join.
  const wire::Config& config() const { return config_; }

  // Names the command, which must not have been started yet.
  void Expect(pid_t pid, const std::vector<std::string>& command, wire::Obstacle obstacle);

  // These are called from other threads.
  struct Notices {
    std::function<void(const Status&)> on_failure;             // The recording has stopped.
    std::function<void(capture::proto::Obstacle)> on_silence;  // The command has no agent in time.
  };
  void Start(int output, Notices notices);

  // The caller has reaped a process, and so knows its status on any kernel.
  void NoteReaped(pid_t pid, int wait_status);

  // Books what is left, lets go of all processes and completes the capture. Those that still run
  // are given `ending`.
  void Finish(capture::proto::Ending ending);

 private:
  void Run();
  bool RunRound();
  void SampleWall();
  void Flush();
  void Write(capture::ChunkKind kind, const google::protobuf::MessageLite& message);

  wire::Config config_;
  Notices notices_;
  pid_t unacknowledged_pid_ = 0;
  capture::proto::Start start_;
  UniqueFd epoll_;
  std::optional<Listener> listener_;
  Ledger ledger_;
  std::optional<Roster> roster_;
  Bookkeeper bookkeeper_{ledger_, [this] { Flush(); }};
  std::optional<CaptureWriter> writer_;
  std::optional<FrameNamer> namer_;
  std::optional<Waker> waker_;
  uint64_t flushed_ns_ = 0;
  uint64_t written_ns_ = 0;
  uint64_t next_wall_ns_ = ledger_.options.wall_period_ns != 0 ? 0 : UINT64_MAX;
  uint64_t wall_looks_ = 0;

  std::mutex mutex_;
  std::vector<std::pair<pid_t, int>> reaped_;
  capture::proto::Ending final_ending_{};  // Written before `is_finishing_` is raised.
  std::atomic<bool> is_finishing_ = false;
  std::jthread thread_;
};

}  // namespace dowse::collector
