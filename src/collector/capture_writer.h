// Compresses and appends chunks on a thread of its own, so a slow disk does not hold up the rings.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "base/bounded_queue.h"
#include "base/status.h"
#include "capture/chunks.h"

namespace dowse::collector {

class CaptureWriter {
 public:
  // If a write fails, the file is cut back to its last whole chunk and `on_failure` is called,
  // once.
  CaptureWriter(int fd, std::function<void(const Status&)> on_failure);
  CaptureWriter(const CaptureWriter&) = delete;
  CaptureWriter& operator=(const CaptureWriter&) = delete;
  ~CaptureWriter() { queue_.Close(); }

  void Write(capture::Chunk chunk) { queue_.Push(std::move(chunk)); }
  // Ends the recording, unless the status is ok.
  void Fail(const Status& failure);
  bool has_failed() const { return has_failed_; }

 private:
  void WriteChunks(int fd);

  std::function<void(const Status&)> on_failure_;
  BoundedQueue<capture::Chunk> queue_{16};
  std::atomic<bool> has_failed_ = false;
  std::jthread thread_;
};

}  // namespace dowse::collector
