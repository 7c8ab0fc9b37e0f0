// The threads that were still waiting for a lock at the end, and the cycles among them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/summaries/locks.h"

namespace dowse::analysis {

struct HungThread {
  const capture::proto::Thread* thread = nullptr;
  uint64_t waited_ns = 0;    // At least.
  std::vector<Place> stack;  // From the site outwards.
};

// One lock.
struct Hang {
  LockName lock;
  capture::proto::Lock::Kind kind{};
  int32_t pid = 0;
  std::vector<HungThread> waiters;  // The longest first.

  int32_t owner_tid = 0;                          // Zero if the lock does not say.
  const capture::proto::Thread* owner = nullptr;  // Null if it has ended, or is in another process.
  std::string_view owner_wait;                    // Empty if it was running.
  std::vector<Place> owner_stack;

  // From one. The owners of the locks that have the same number wait for each other for ever.
  uint32_t deadlock = 0;
};

// Deadlocks come first, each in the order of its cycle.
std::vector<Hang> HangsIn(const Profile& profile);

}  // namespace dowse::analysis
