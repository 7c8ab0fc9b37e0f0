// The locks and condition variables that some thread is waiting for.
//
// Only statistics depend on it. A thread that is cancelled in a wait stays counted, which costs
// some needless records, and a race can give one lock two slots for a while.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace dowse::agent {

class WaitTable {
 public:
  // What a thread adds to Slot::users.
  enum Role : uint32_t {
    kWaiter = 1,
    kSleeper = 1U << 16U,  // In a condition variable's wait, which takes this mutex back.
  };

  struct alignas(64) Slot {
    uint32_t waiters() const { return users.load(std::memory_order_relaxed) & (kSleeper - 1); }
    bool has_sleepers() const {
      return static_cast<uint32_t>(users.load(std::memory_order_relaxed)) >= kSleeper;
    }

    std::atomic<uint64_t> users;  // Above the counts is a tag, which outlasts them.

    // For a lock.
    std::atomic<uint64_t> waited_since;
    std::atomic<uint64_t> recorded_step;  // Of the last release that was recorded.
    std::atomic<bool> is_release_awaited;

    // For a mutex with sleepers.
    std::atomic<uint64_t> held_since;  // Zero unless a waiter or the holder has said.
    std::atomic<uint64_t> blocked_until;

    // For a condition variable.
    std::atomic<uint64_t> signalled_at;
    std::atomic<uint64_t> signaller;
  };

  // Null if there is no room.
  Slot* Enter(const void* object, Role role) {
    const uint64_t tag = TagOf(object);
    for (;;) {
      Slot* slot = Find(object);
      for (size_t probe = 0; slot == nullptr && probe < kProbes; ++probe) {
        if (Slot& one = At(tag, probe); IsFree(one.users.load(std::memory_order_relaxed)))
          slot = &one;
      }
      if (slot == nullptr) return nullptr;
      uint64_t users = slot->users.load(std::memory_order_relaxed);
      const bool is_ours = (users & kTagBits) == tag;
      if ((is_ours || IsFree(users)) &&
          slot->users.compare_exchange_weak(users, (is_ours ? users : tag) + role))
        return slot;
    }
  }

  // In a child that a signal handler forked, the count is gone already.
  static void Leave(Slot* slot, Role role) {
    if (slot != nullptr && !IsFree(slot->users.load(std::memory_order_relaxed)))
      slot->users.fetch_sub(role, std::memory_order_relaxed);
  }

  Slot* Find(const void* object) {
    const uint64_t tag = TagOf(object);
    for (size_t probe = 0; probe < kProbes; ++probe) {
      const uint64_t users = At(tag, probe).users.load(std::memory_order_relaxed);
      if (users == 0) break;  // Slots are taken in order, and never become blank again.
      if ((users & kTagBits) == tag) return &At(tag, probe);
    }
    return nullptr;
  }

 private:
  static constexpr size_t kProbes = 4;
  static constexpr unsigned kIndexBits = 14;
  static constexpr uint64_t kTagBits = uint64_t{UINT32_MAX} << 32U;

  static bool IsFree(uint64_t users) { return (users & ~kTagBits) == 0; }
  static uint64_t TagOf(const void* object) {
    return (reinterpret_cast<uintptr_t>(object) * 0x9e3779b97f4a7c15 & kTagBits) | uint64_t{1}
                                                                                       << 32U;
  }
  Slot& At(uint64_t tag, size_t probe) { return slots_[(tag >> (64 - kIndexBits)) + probe]; }

  std::array<Slot, (1U << kIndexBits) + kProbes> slots_;
};

}  // namespace dowse::agent
