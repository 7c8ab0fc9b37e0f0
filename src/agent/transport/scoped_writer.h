// How a thread gets its writer.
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

// Tells the collector that the calling thread has this ring from now on.
bool AnnounceThread(ThreadWriter& writer);

ThreadWriter* EnterWriterSlowly(uintptr_t sp);

void RecordThreadName(pthread_t thread, const char* name);

// The calling thread's right to write, which a signal handler on the same thread respects. It
// joins the thread to the session, if need be.
class ScopedWriter {
 public:
  [[gnu::always_inline]] ScopedWriter() : writer_(this_thread.writers[0]) {
    const auto sp = reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa());
    if (this_thread.session_key == session.key.load(std::memory_order_relaxed) &&
        writer_ != nullptr && writer_->user_sp == 0 && writer_->has_announced_thread) [[likely]] {
      writer_->user_sp = sp;
    } else {
      writer_ = EnterWriterSlowly(sp);
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  ScopedWriter(const ScopedWriter&) = delete;
  ScopedWriter& operator=(const ScopedWriter&) = delete;
  ~ScopedWriter() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (writer_ != nullptr) writer_->user_sp = 0;
  }

  // Null if the record must be dropped.
  ThreadWriter* get() const { return writer_; }

 private:
  ThreadWriter* writer_;
};

}  // namespace dowse::agent
