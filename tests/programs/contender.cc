// contender KIND [ROUNDS MICROSECONDS]: two threads hold one lock, one three times as long as the
// other, and two more only pass through it. It prints as JSON how long all have waited, and how
// much of that each holder overlapped.
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <threads.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <random>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

pthread_mutex_t plain_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t read_write_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
std::timed_mutex timed_mutex;
mtx_t c11_mutex;

class OwnMutex {
 public:
  void Lock() {
    if (int free = 0; word_.compare_exchange_strong(free, 1)) return;
    while (word_.exchange(2) != 0) syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, 2, nullptr);
  }
  void Unlock() {
    if (word_.exchange(0) == 2) syscall(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, 1);
  }

 private:
  std::atomic<int> word_{0};
} own_mutex;

namespace {

using Span = std::pair<long, long>;
enum Kind { kPlain, kRecursive, kReadWrite, kTimed, kC11, kFutex } kind = kPlain;
long hold_ns = 0;
thread_local std::vector<Span> waits;
thread_local std::vector<Span> holds;

long Now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

void Pass(long nanoseconds) {
  if (nanoseconds >= 200'000)
    return std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds));
  for (const long end = Now() + nanoseconds; Now() < end;) {
  }
}

// A macro, so that the calls are the user's own.
#define HOLD(is_shared, nanoseconds)                                                     \
  const long asked = Now();                                                              \
  if (kind == kPlain || kind == kRecursive) pthread_mutex_lock(&plain_mutex);            \
  if (kind == kReadWrite)                                                                \
    ((is_shared) ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&read_write_lock);     \
  while (kind == kTimed && !timed_mutex.try_lock_for(std::chrono::microseconds(2500))) { \
  }                                                                                      \
  if (kind == kC11) mtx_lock(&c11_mutex);                                                \
  if (kind == kFutex) own_mutex.Lock();                                                  \
  waits.emplace_back(asked, Now());                                                      \
  Pass(nanoseconds);                                                                     \
  if (kind == kRecursive) Reenter();                                                     \
  holds.emplace_back(waits.back().second, Now());                                        \
  if (kind == kPlain || kind == kRecursive) pthread_mutex_unlock(&plain_mutex);          \
  if (kind == kReadWrite) pthread_rwlock_unlock(&read_write_lock);                       \
  if (kind == kTimed) timed_mutex.unlock();                                              \
  if (kind == kC11) mtx_unlock(&c11_mutex);                                              \
  if (kind == kFutex) own_mutex.Unlock();                                                \
  Barrier()

}  // namespace

KEEP void Reenter() {
  pthread_mutex_lock(&plain_mutex);
  pthread_mutex_unlock(&plain_mutex);
  Barrier();
}

KEEP void Slow() { HOLD(false, 3 * hold_ns); }
KEEP void Quick() { HOLD(false, hold_ns); }
KEEP void Visit() { HOLD(true, 0); }

static void SetUp(const std::string& name) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  if (name == "recursive") pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  if (name == "checking") pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
  if (name == "robust") pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  if (name == "shared") pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  if (name == "inheriting") pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  CHECK(pthread_mutex_init(&plain_mutex, &attributes) == 0);
  CHECK(mtx_init(&c11_mutex, mtx_plain) == thrd_success);
  if (name == "recursive") kind = kRecursive;
  if (name == "rwlock") kind = kReadWrite;
  if (name == "timed") kind = kTimed;
  if (name == "c11") kind = kC11;
  if (name == "futex") kind = kFutex;
}

// Both are in order, and neither overlaps itself.
static long Overlap(const std::vector<Span>& one, const std::vector<Span>& other) {
  long sum = 0;
  for (auto a = one.begin(), b = other.begin(); a != one.end() && b != other.end();) {
    sum += std::max(std::min(a->second, b->second) - std::max(a->first, b->first), 0L);
    ++(a->second < b->second ? a : b);
  }
  return sum;
}

int main(int count, char** words) {
  SetUp(words[1]);
  const int rounds = count > 2 ? std::stoi(words[2]) : 60;
  hold_ns = 1000 * (count > 3 ? std::stol(words[3]) : 2000);
  const std::array jobs{Slow, Quick, Visit, Visit};
  std::array<std::vector<Span>, 4> all_waits;
  std::array<std::vector<Span>, 4> all_holds;
  std::vector<std::thread> threads;
  for (size_t i = 0; i < jobs.size(); ++i) {
    threads.emplace_back([&, i] {
      std::minstd_rand random(i + 1);
      waits.assign(rounds, {}), holds.assign(rounds, {});
      waits.clear(), holds.clear();
      Visit();  // A thread's first lock also joins it to the recording.
      for (int round = 1; round < rounds; ++round) {
        Pass(static_cast<long>(random() % (3 * hold_ns)));
        jobs.at(i)();
      }
      all_waits.at(i) = std::move(waits);
      all_holds.at(i) = std::move(holds);
    });
  }
  for (std::thread& thread : threads) thread.join();
  std::array<long, 3> sums{};
  for (const auto& its : all_waits) {
    sums[0] += Overlap(its, its);
    sums[1] += Overlap(its, all_holds[0]);
    sums[2] += Overlap(its, all_holds[1]);
  }
  printf("{\"total\": %ld, \"Slow\": %ld, \"Quick\": %ld}\n", sums[0], sums[1], sums[2]);
}
