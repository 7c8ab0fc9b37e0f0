// How a thread gets the lane that it writes to.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

#include "agent/state.h"

namespace dowse::agent {

// Read from the thread's descriptor, so it needs no system call and is right in a vfork child.
int32_t TidOf(pthread_t thread);
int32_t OwnTid();

// False in a vfork child, which shares this memory, and in a sandbox, where there is no telling.
bool IsSessionsOwnProcess();

// Tells the collector that the calling thread writes to the lane from now on.
bool Introduce(Lane& lane);

Lane* EnterLaneSlowly(uintptr_t sp);

void RecordThreadName(pthread_t thread, const char* name);

// The calling thread's right to write, which a signal handler on the same thread respects.
class ScopedLane {
 public:
  [[gnu::always_inline]] ScopedLane() : lane_(this_thread.lanes[0]) {
    const auto sp = reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa());
    if (this_thread.session_key == session.key.load(std::memory_order_relaxed) &&
        lane_ != nullptr && lane_->user_sp == 0 && lane_->introduced) [[likely]] {
      lane_->user_sp = sp;
    } else {
      lane_ = EnterLaneSlowly(sp);
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  ScopedLane(const ScopedLane&) = delete;
  ScopedLane& operator=(const ScopedLane&) = delete;
  ~ScopedLane() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (lane_ != nullptr) lane_->user_sp = 0;
  }

  // Null if the record must be dropped.
  Lane* get() const { return lane_; }

 private:
  Lane* lane_;
};

}  // namespace dowse::agent
