// A lane is a ring with the state that its one writer keeps. Threads take lanes from a pool.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/stack_walker.h"
#include "wire/ring.h"
#include "wire/shared_memory.h"

namespace dowse::agent {

struct Label {
  std::array<char, 32> key;
  std::array<char, 96> value;
};
using Labels = std::array<Label, wire::kMaxLabelDepth>;

struct Lane {
  wire::RingWriter ring;
  wire::SharedMemory* shared;
  uintptr_t user_sp;  // Of the hook that is writing. Zero when none is.
  uint32_t last_ticket;
  uint32_t index;         // Of its ring.
  uint64_t counted_head;  // Up to here the ring has been counted as backlog, or has been read.
  uint32_t epoch;         // Of the shared memory that its ring is in.
  bool introduced;        // The collector knows which thread writes here.
  // For CPU samples.
  std::atomic<int> timer;  // One more than its id.
  int32_t timer_pid;
  bool is_timer_paused;
  uint64_t sampled_cpu_ns;
  std::byte** signal_stack;  // Outlives the lane, since a forked child may still be on it.

  StackWalker walker;
  Labels labels;  // Kept for a forked child.
};

// A thread holds a robust mutex on its lane and never unlocks it. The kernel marks that mutex when
// the thread is gone, which is later than any destructor and catches every way of ending.
class LanePool {
 public:
  void Start(wire::SharedMemory* shared, uint32_t most_rings, uint32_t ring_bytes);

  // A lane for the calling thread, or null if none is free and none can be made.
  Lane* Acquire(bool may_map);

  // Gives a lane whose ring is full an empty one, and tells the collector. The full ring becomes
  // the spare, to be used again once it has been read.
  bool ExchangeRing(Lane& lane, bool may_map, uint64_t (*now)());

  // Makes lanes ahead of need, for a program that is about to forbid system calls.
  void Stock(uint32_t for_threads, uint32_t spares);

  // In a forked child, lets go of the parent's memory. If the fork came from a signal handler
  // inside a hook, that hook will go on writing. So the thread's own lanes and the shared header
  // become private scrap, which the next fork clears away.
  void Abandon(std::array<Lane*, 2> own);

  // Lets go of the shared memory but keeps its addresses, since other threads may be in mid-write.
  void Release();

  // Moves a lane that the calling thread owns into the present shared memory.
  bool Renew(Lane& lane);

  wire::SharedMemory* shared() const { return shared_; }
  uint32_t generation() const { return generation_; }

  template <typename Visit>
  void ForEach(Visit visit) {
    for (uint32_t index = 0; index < count_; ++index) {
      if (Lane* lane = slots_[index].lane) visit(*lane);
    }
  }

 private:
  // A spare lane is never given to a thread, and only holds a ring.
  enum class Use : uint8_t { kThread, kSpare, kBeingExchanged };

  Lane* TryTake(uint32_t index);
  bool TryExchange(Lane& lane, uint32_t spare_index, uint64_t (*now)());
  bool Create(uint32_t& index, Use use);

  wire::SharedMemory* shared_ = nullptr;
  std::array<Lane*, 2> scrap_lanes_{};
  wire::SharedMemory* scrap_shared_ = nullptr;
  uint32_t generation_ = 0;
  uint32_t epoch_ = 0;
  uint32_t most_rings_ = 0;
  uint32_t ring_bytes_ = 0;
  std::atomic<uint32_t> count_ = 0;
  std::atomic<uint32_t> cursor_ = 0;
  struct Slot {
    std::atomic<Lane*> lane;
    std::atomic<Use> use;
    pthread_mutex_t owner;
    std::byte* signal_stack;
  };
  std::array<Slot, wire::kMaxRings> slots_{};
};

}  // namespace dowse::agent
