// What the lock hooks do once a thread has to wait, or has kept another waiting.
#pragma once

#include <cstdint>
#include <ctime>

#include "agent/locks/lock_period.h"
#include "agent/locks/wait_table.h"
#include "agent/state.h"

namespace dowse::agent {

struct Contention {
  LockPeriod period;
  WaitTable table;
};

// Null until locks are first recorded. It is never unmapped, since a wait can outlast a detach.
[[gnu::visibility("hidden")]] inline constinit Contention* contention = nullptr;

bool PrepareForContention();

inline bool WatchesLocks() {
  return inherited.config.watches_locks != 0 && contention != nullptr && IsRecording();
}

void NoteAcquisitionSlowly(const void* lock, arch::HookFrame frame);

[[gnu::always_inline]] inline void NoteAcquisition(const void* lock, arch::HookFrame frame) {
  ThreadWriter* writer = this_thread.writers[0];
  if (this_thread.session_key == session.key.load(std::memory_order_relaxed) && writer != nullptr)
      [[likely]] {
    writer->holds.Note(lock, arch::CallerOf(frame));
  } else {
    NoteAcquisitionSlowly(lock, frame);
  }
}

// Call it while the lock is still held, so that its record comes before the waiter's.
void NoteRelease(const void* lock, arch::HookFrame frame);

void NoteSignal(const void* condition, arch::HookFrame frame);

class LockWait {
 public:
  // `is_first` says that the holder had nobody waiting until now.
  LockWait(const void* lock, wire::LockKind kind, bool is_first = false);

  enum class Outcome : uint8_t { kEnded, kGaveUp, kRefused };
  void End(Outcome outcome, arch::HookFrame frame);

 private:
  const void* lock_;
  wire::LockKind kind_;
  uint64_t session_key_ = 0;
  uint64_t start_ = 0;
  WaitTable::Slot* slot_ = nullptr;
};

// Waiting for the condition is idleness. libc then takes the mutex back unseen, so that wait is
// counted from the signal, and only if some release of the mutex has met a blocked thread since.
class ConditionWait {
 public:
  ConditionWait(const void* condition, const void* mutex);

  // `deadline` is null unless that was reached.
  void End(const timespec* deadline, arch::HookFrame frame);

 private:
  const void* mutex_;
  uint64_t session_key_ = 0;
  uint64_t start_ = 0;
  WaitTable::Slot* condition_slot_ = nullptr;
  WaitTable::Slot* mutex_slot_ = nullptr;
};

}  // namespace dowse::agent
