// One thread at a time changes what is hooked.
#pragma once

#include <cstdint>
#include <ctime>

#include "agent/state.h"

namespace dowse::agent {

class HookChangeLock {
 public:
  // Only a thread that is loading a library waits, since it cannot try again later.
  enum class Patience : uint8_t { kNone, kBrief };

  explicit HookChangeLock(Patience patience = Patience::kNone) {
    constexpr int kMostNaps = 10'000;
    for (int left = patience == Patience::kBrief ? kMostNaps : 0;; --left) {
      is_taken_ = !session.is_changing.exchange(true);
      if (is_taken_ || left == 0 || !MayCallKernel()) return;
      timespec nap{0, 100'000};
      SystemCall(SYS_ppoll, nullptr, 0, &nap, nullptr, 0);
    }
  }
  HookChangeLock(const HookChangeLock&) = delete;
  HookChangeLock& operator=(const HookChangeLock&) = delete;
  ~HookChangeLock() {
    if (is_taken_) session.is_changing = false;
  }

  explicit operator bool() const { return is_taken_; }

 private:
  bool is_taken_ = false;
};

}  // namespace dowse::agent
