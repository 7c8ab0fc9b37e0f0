// Keeps the rings from filling while the main loop is busy with something else: opening a binary,
// unwinding, a survey, a rotation, a page fault.
//
// A timer runs while the main loop is awake. If it has counted no record between two ticks, this
// thread copies the rings into a backlog, which the next round reads first. Otherwise it does
// nothing, so the usual path has no extra copy.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "base/files.h"

namespace dowse::collector {

class RingSet;

class Drainer {
 public:
  // Of a recording. Past it the rings fill, and each agent does as --when-full says.
  static constexpr size_t kMostBacklogBytes = 16 << 20;

  Drainer() = default;
  Drainer(const Drainer&) = delete;
  Drainer& operator=(const Drainer&) = delete;
  ~Drainer() { Stop(); }

  // Without a descriptor to spare, the main loop is left to itself.
  void Start();
  void Stop();

  void Add(RingSet& rings);
  void Remove(RingSet& rings);
  size_t backlog_bytes();
  std::jthread& thread() { return thread_; }

  // The rest is for the collector's thread.
  void NoteAwake();
  void NoteAsleep();
  void NoteGathered();
  void NoteProgress() {
    if (!is_catching_up_) progress_.store(++steps_, std::memory_order_relaxed);
  }

 private:
  void Run(const std::stop_token& stop);
  bool SaveAll();
  size_t BacklogBytesLocked() const;
  void SetTimer(long period_ns) const;

  // These belong to the main loop.
  uint64_t steps_ = 0;
  size_t last_saved_bytes_ = 0;
  bool is_catching_up_ = false;
  bool is_awake_ = false;

  std::atomic<uint64_t> progress_ = 0;
  std::atomic<uint64_t> progress_at_tick_ = 0;
  std::atomic<size_t> saved_bytes_ = 0;  // Since the last round.
  std::atomic<bool> is_outrun_ = false;  // By the program, until the main loop next sleeps.
  std::mutex mutex_;
  std::vector<RingSet*> all_;
  UniqueFd timer_;
  std::jthread thread_;
};

}  // namespace dowse::collector
