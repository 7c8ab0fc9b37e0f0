// A ring, with the state of the one thread that writes to it. Threads take these from a pool.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/interpreter/sent_frames.h"
#include "agent/locks/holds.h"
#include "agent/stacks/sent_stack.h"
#include "agent/stacks/stack_walker.h"
#include "agent/transport/thread_claim.h"
#include "wire/ring.h"
#include "wire/shared_memory.h"

namespace dowse::agent {

struct Label {
  std::array<char, 32> key;
  std::array<char, 96> value;
};
using Labels = std::array<Label, wire::kMaxLabelDepth>;

struct ThreadWriter {
  wire::RingWriter ring;
  wire::SharedMemory* shared;
  uintptr_t user_sp;  // Of the hook that is writing. Zero when none is.
  uint32_t last_ticket;
  uint32_t copies;
  uint32_t index;             // Of its ring.
  uint64_t counted_head;      // Up to here the ring has been counted as backlog, or has been read.
  uint32_t epoch;             // Of the shared memory that its ring is in.
  bool has_announced_thread;  // The collector knows which thread writes here.
  // For CPU samples.
  std::atomic<int> timer;  // One more than its id.
  int32_t timer_pid;
  bool is_timer_paused;
  uint64_t sampled_cpu_ns;
  std::byte** signal_stack;  // Outlives the writer, since a forked child may still be on it.

  SentStack sent_stack;
  StackWalker walker;
  SentFrames interpreted;
  Labels labels;  // Kept for a forked child.
  Holds holds;
};

class WriterPool {
 public:
  void Start(wire::SharedMemory* shared, uint32_t most_rings, uint32_t ring_bytes);

  // A writer for the calling thread, or null if none is free and none can be made.
  ThreadWriter* Acquire(bool may_map);

  // Gives a writer whose ring is full an empty one, and tells the collector. The full ring becomes
  // the spare, to be used again once it has been read.
  bool ExchangeRing(ThreadWriter& writer, bool may_map, uint64_t (*now)());

  // Makes writers ahead of need, for a program that is about to forbid system calls.
  void Preallocate(uint32_t for_threads, uint32_t spares);

  // In a forked child, lets go of the parent's memory. If the fork came from a signal handler
  // inside a hook, that hook will go on writing. So the thread's own writers and the shared header
  // become private scrap, which the next fork clears away.
  void Abandon(std::array<ThreadWriter*, 2> own);

  // Lets go of the shared memory but keeps its addresses, since other threads may be in mid-write.
  void Release();

  // Moves a writer that the calling thread owns into the present shared memory.
  bool Renew(ThreadWriter& writer);

  wire::SharedMemory* shared() const { return shared_; }
  uint32_t generation() const { return generation_; }

  template <typename Visit>
  void ForEach(Visit visit) {
    for (uint32_t index = 0; index < count_; ++index) {
      if (ThreadWriter* writer = slots_[index].writer) visit(*writer);
    }
  }

 private:
  // A spare writer is never given to a thread, and only holds a ring.
  enum class Use : uint8_t { kThread, kSpare, kBeingExchanged };

  ThreadWriter* TryTake(uint32_t index);
  bool TryExchange(ThreadWriter& writer, uint32_t spare_index, uint64_t (*now)());
  bool Create(uint32_t& index, Use use);

  wire::SharedMemory* shared_ = nullptr;
  std::array<ThreadWriter*, 2> scrap_writers_{};
  wire::SharedMemory* scrap_shared_ = nullptr;
  uint32_t generation_ = 0;
  uint32_t epoch_ = 0;
  uint32_t most_rings_ = 0;
  uint32_t ring_bytes_ = 0;
  std::atomic<uint32_t> count_ = 0;
  std::atomic<uint32_t> cursor_ = 0;
  struct Slot {
    std::atomic<ThreadWriter*> writer;
    std::atomic<Use> use;
    ThreadClaim owner;
    std::byte* signal_stack;
  };
  std::array<Slot, wire::kMaxRings> slots_{};
};

}  // namespace dowse::agent
