// Compresses and appends chunks on a thread of its own, so a slow disk does not hold up the rings.
#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "base/bounded_queue.h"
#include "base/files.h"
#include "base/status.h"
#include "capture/chunks.h"

namespace dowse::collector {

class CaptureWriter {
 public:
  // If a write fails, the file is cut back to its last whole chunk and `on_failure` is called,
  // once.
  CaptureWriter(UniqueFd file, bool may_rotate, std::function<void(const Status&)> on_failure);
  CaptureWriter(const CaptureWriter&) = delete;
  CaptureWriter& operator=(const CaptureWriter&) = delete;
  ~CaptureWriter() { queue_.Close(); }

  void Write(capture::Chunk chunk);

  // Names come late, so they also go to the earlier files that are still open.
  void WriteNames(capture::Chunk chunk);

  // Goes on in another file, which gets `opening` and then all names so far.
  void Rotate(UniqueFd file, std::vector<capture::Chunk> opening);
  void CloseOldest();

  // Calls this once all that came before it is on the disk, and not at all after a failure.
  void WhenWritten(std::function<void()> then);

  // A file is not full while most of it only repeats earlier ones.
  bool IsFull(uint64_t limit) const {
    return !is_rotating_ && bytes_ >= std::max(limit, 2 * opening_bytes_);
  }

  // Ends the recording, unless the status is ok.
  void Fail(const Status& failure);
  bool has_failed() const { return has_failed_; }

 private:
  struct File {
    UniqueFd fd;
    uint64_t bytes = 0;
  };

  std::string Encode(const capture::Chunk& chunk);
  void Append(File& file, const std::string& bytes);

  std::function<void(const Status&)> on_failure_;
  bool may_rotate_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> is_rotating_ = false;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> opening_bytes_ = 0;

  // These belong to the thread.
  std::deque<File> files_;
  capture::ChunkEncoder encoder_;
  std::string names_;

  BoundedQueue<std::function<void()>> queue_{16};
  std::jthread thread_;
};

}  // namespace dowse::collector
