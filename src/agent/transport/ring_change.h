// Keeps a detach from releasing the rings while a thread maps or exchanges one. The detach would
// miss the new ring, or map over an address that the thread has just given back.
#pragma once

#include "agent/state.h"

namespace dowse::agent {

// A thread counts itself and then looks at the key, and a detach changes the key and then looks at
// the count. All four are sequentially consistent, so one of the two sees the other.
class RingChange {
 public:
  RingChange() { ++session.ring_changes; }
  RingChange(const RingChange&) = delete;
  RingChange& operator=(const RingChange&) = delete;
  ~RingChange() {
    // A handler that forked in between has had the count wiped.
    if (session.ring_changes != 0) --session.ring_changes;
  }

  // False if the recording has stopped, and the rings must be left alone.
  explicit operator bool() const { return session.key > kNewThread; }

  // Call after StopRecording.
  static bool IsUnderWay() { return session.ring_changes != 0; }
};

}  // namespace dowse::agent
