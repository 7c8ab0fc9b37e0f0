// Opens, compresses, appends and syncs on a thread of its own, so the disk holds up nobody else.
//
// A recording that rotates outlives the disk's failures. A part *breaks* when its file cannot be
// opened or written, is deleted, or falls too far behind. It then takes nothing more, and the next
// part that reaches the disk tells of the gap. A recording with one file cannot go on without it:
// a failure ends it, and a writer that is too far behind holds up the caller.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/files.h"
#include "base/status.h"
#include "capture/capture.pb.h"
#include "capture/chunks.h"

namespace dowse::collector {

class CaptureWriter {
 public:
  static constexpr uint64_t kMostWaitingBytes = 64 << 20;

  // These are called on the writer's thread. Without `open_next_file` there is one file.
  struct Notices {
    std::function<void(const Status&)> on_failure;  // The recording is over. Called once.
    std::function<Result<UniqueFd>()> open_next_file;
    std::function<void(const std::string&)> warn;
  };

  struct State {
    bool is_broken = false;  // The newest part.
    bool is_idle = false;
    uint32_t open_parts = 1;
    uint64_t bytes = 0;  // Of the newest part; zero until its opening is written.
    uint64_t opening_bytes = 0;
    uint64_t waiting_bytes = 0;
    bool is_stalled = false;  // Something has waited for a second.
  };

  CaptureWriter(UniqueFd file, Notices notices, uint64_t most_waiting_bytes = kMostWaitingBytes);
  CaptureWriter(const CaptureWriter&) = delete;
  CaptureWriter& operator=(const CaptureWriter&) = delete;

  // Waits until all is written.
  ~CaptureWriter();

  // Adds to the newest part, which then reaches up to `time_ns`. False if the part is broken.
  bool Write(capture::Chunk chunk, uint64_t time_ns);

  // Begins another part. Its `start` gets its number, and the gap before it.
  void Begin(capture::proto::Start start, capture::Chunk first_update, uint64_t time_ns);

  // Names come late, so an earlier part stays open until it is closed.
  void WriteNames(capture::Chunk chunk, uint32_t part = 0);
  void Close(uint32_t part);

  // Counts the parts that were begun, from zero.
  uint32_t newest_part();

  // Calls this once all that came before it in that part is on the disk, or else not at all.
  void WhenWritten(uint32_t part, std::function<void()> then);

  // Calls this on the writer's thread, after all that came before it.
  void InTurn(std::function<void()> then);

  // Frees the chunks that wait, which breaks their parts. Only for a recording that rotates.
  void DropWaiting();

  State state();
  std::thread::native_handle_type thread() { return thread_.native_handle(); }

  // Ends the recording, unless the status is ok.
  void Fail(const Status& failure);
  bool has_failed() const { return has_failed_; }

 private:
  using Time = std::chrono::steady_clock::time_point;

  struct Task {
    std::function<void(const capture::Chunk*)> run;  // With null if the chunk was dropped.
    std::optional<capture::Chunk> chunk;
    Time since = std::chrono::steady_clock::now();
  };
  struct Part {
    uint32_t number = 0;
    UniqueFd file;  // Invalid once it is broken.
    uint64_t start_ns = 0;
    uint64_t bytes = 0;
  };

  bool may_rotate() const { return notices_.open_next_file != nullptr; }
  bool HasRoomLocked() const;
  void PushLocked(Task task);
  void Run();

  // On the thread.
  void Open(Part& part, capture::proto::Start start, const capture::Chunk* first_update);
  bool Append(Part& part, const capture::Chunk* chunk);
  Status AppendBytes(Part& part, const std::string& bytes);
  void Break(Part& part, const Status& why);
  void Publish(const Part& part, bool is_opening);

  const Notices notices_;
  const uint64_t most_waiting_bytes_;
  std::atomic<bool> has_failed_ = false;

  // These belong to the thread.
  std::map<uint32_t, Part> parts_;  // By number.
  UniqueFd empty_file_;             // Left by a part that could not begin. The next one uses it.
  capture::ChunkEncoder encoder_;
  uint32_t written_parts_ = 1;
  uint64_t written_until_ns_ = 0;
  std::string gap_cause_;
  bool has_synced_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  std::optional<Time> busy_since_;
  State state_;
  uint32_t newest_part_ = 0;
  uint64_t last_opening_bytes_ = 0;  // Before compression.
  bool is_closed_ = false;

  std::jthread thread_;
};

}  // namespace dowse::collector
