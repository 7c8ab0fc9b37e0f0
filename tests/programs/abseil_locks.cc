// One thread waits 300 ms for an Abseil mutex, while two others idle in Abseil's two ways.
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>

#include <thread>

#include "program.h"

static absl::Mutex table_mutex;

KEEP void Lookup() {
  const absl::MutexLock hold(&table_mutex);
  Barrier();
}

int main() {
  absl::Mutex mutex;
  absl::CondVar wakeup;
  bool is_done = false;
  std::thread by_variable([&] {
    const absl::MutexLock hold(&mutex);
    while (!is_done) wakeup.Wait(&mutex);
  });
  std::thread by_condition([&] {
    const absl::MutexLock hold(&mutex);
    mutex.Await(absl::Condition(&is_done));
  });
  table_mutex.Lock();
  std::thread waiter(Lookup);
  usleep(300'000);
  table_mutex.Unlock();
  waiter.join();
  mutex.Lock();
  is_done = true;
  wakeup.SignalAll();
  mutex.Unlock();
  by_variable.join();
  by_condition.join();
}
