// A thread's hold on something, which lasts until the thread is gone.
//
// It is a robust mutex that is never unlocked. That is released later than any destructor runs, and
// however the thread ends. Without libpthread, the kernel is asked about the holder instead.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

namespace dowse::agent {

class ThreadClaim {
 public:
  void Reset();
  bool TryTake();

 private:
  pthread_mutex_t mutex_{};
  std::atomic<int32_t> holder_ = 0;
};

}  // namespace dowse::agent
