// lock_scenes SCENE: one use of locks. Those that get stuck say "ready", and go on at a line of
// input.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

using namespace std::chrono_literals;

std::mutex first_mutex, second_mutex;
std::shared_mutex catalog_mutex;
std::array<std::mutex, 16> stripes;
std::condition_variable wakeup;

class Mutex {
 public:
  [[gnu::noinline]] void Lock() { CHECK(pthread_mutex_lock(&real_) == 0); }
  [[gnu::noinline]] void Unlock() { CHECK(pthread_mutex_unlock(&real_) == 0); }

 private:
  pthread_mutex_t real_ = PTHREAD_MUTEX_INITIALIZER;
} wrapped;

namespace {

// A thread whose owner can wait until it sleeps on a futex.
class Sleeper : public std::thread {
 public:
  template <typename Work>
  explicit Sleeper(Work work) {
    std::promise<long> tid;
    static_cast<std::thread&>(*this) = std::thread([&tid, work] {
      tid.set_value(syscall(SYS_gettid));
      work();
    });
    path_ = "/proc/self/task/" + std::to_string(tid.get_future().get()) + "/syscall";
  }
  void AwaitSleep() const {
    for (long call = -1; call != SYS_futex; std::this_thread::yield()) std::ifstream(path_) >> call;
  }

 private:
  std::string path_;
};

void Ready() {
  puts("ready");
  fflush(stdout);
  getchar();
}

timespec In(long milliseconds) {
  const long at =
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count() +
      milliseconds * 1'000'000;
  return {at / 1'000'000'000, at % 1'000'000'000};
}

pthread_mutex_t* NewMutex(int type, bool is_robust = false) {
  auto* mutex = static_cast<pthread_mutex_t*>(
      mmap(nullptr, 64, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, type);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  if (is_robust) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  CHECK(pthread_mutex_init(mutex, &attributes) == 0);
  return mutex;
}

std::atomic<bool> is_held{false};
void AwaitHold() {
  while (!is_held.exchange(false)) std::this_thread::yield();
}
void Dawdle() {
  is_held = true;
  usleep(30'000);
}

}  // namespace

// Each of these ends in a jump to its unlock.
KEEP void Checkpoint(std::mutex& mutex) {
  const std::lock_guard hold(mutex);  // the culprit
  Dawdle();
}
KEEP void Compact() {
  wrapped.Lock();  // the wrapped culprit
  Dawdle();
  wrapped.Unlock();
}
KEEP void Lookup(std::mutex& mutex) { const std::lock_guard hold(mutex); }  // the victim
KEEP void Get() { wrapped.Lock(), wrapped.Unlock(); }
KEEP void Janitor() { usleep(300'000), Barrier(); }
KEEP std::mutex* MakeTable() {
  struct Table {
    std::array<char, 3000> rows;
    std::mutex mutex;
  };
  return &(new Table)->mutex;
}

KEEP void Transfer(std::mutex& from, std::mutex& to, std::atomic<int>& arrived) {
  const std::lock_guard first(from);
  for (++arrived; arrived < 2;) std::this_thread::yield();
  const std::lock_guard second(to);
}
KEEP void Spin(const std::atomic<bool>& is_done) {
  while (!is_done) Barrier();
}
KEEP void Consume(const int& items) {
  std::unique_lock hold(first_mutex);
  wakeup.wait(hold, [&] { return items != 0; });
  Barrier();
}
KEEP void Produce(int& items, bool dawdles) {
  const std::lock_guard hold(first_mutex);
  ++items;
  wakeup.notify_one();
  if (dawdles) usleep(200'000);
  wakeup.notify_one();
}

namespace {

void Collide(const std::function<void()>& hold, const std::function<void()>& ask, int rounds = 5) {
  for (int round = 0; round < rounds; ++round) {
    std::thread holder(hold);
    AwaitHold();
    ask();
    holder.join();
  }
}

void Culprit() {
  std::thread janitor(Janitor);
  int items = 0;
  std::vector<std::thread> pool;
  pool.reserve(8);
  for (int i = 0; i < 8; ++i) pool.emplace_back([&] { Consume(items); });
  Collide([] { Checkpoint(second_mutex), Barrier(); }, [] { Lookup(second_mutex); }, 12);
  for (int i = 0; i < 8; ++i) Produce(items, false);
  for (std::thread& thread : pool) thread.join();
  janitor.join();
}

void Names() {
  for (std::mutex* mutex : {MakeTable(), MakeTable(), &stripes[1], &stripes[2], &stripes[3],
                            &stripes[5], &stripes[8], &first_mutex})
    Collide([&] { Checkpoint(*mutex); }, [&] { Lookup(*mutex); }, 1);
  std::mutex local;
  Collide([&] { Checkpoint(local); }, [&] { Lookup(local); }, 1);
}

void Condition(bool dawdles) {
  int items = 0;
  Sleeper consumer([&] { Consume(items); });
  usleep(300'000);
  consumer.AwaitSleep();
  Produce(items, dawdles);
  consumer.join();
}

void Deadlock() {
  std::atomic<int> arrived{0};
  Sleeper one([&] { Transfer(first_mutex, second_mutex, arrived); });
  Sleeper other([&] { Transfer(second_mutex, first_mutex, arrived); });
  while (arrived < 2) std::this_thread::yield();
  Sleeper bystander([] { Lookup(first_mutex); });
  for (const Sleeper* thread : {&one, &other, &bystander}) thread->AwaitSleep();
  Ready();
  _exit(0);
}

// No thread is left that does not wait for a mutex.
void WholeDeadlock() {
  std::atomic<int> arrived{0};
  const std::thread other([&] { Transfer(first_mutex, second_mutex, arrived); });
  puts("ready"), fflush(stdout);
  Transfer(second_mutex, first_mutex, arrived);
}

void Stuck(bool spins) {
  std::atomic<bool> is_done{false};
  std::thread owner([&] {
    const std::lock_guard hold(first_mutex);
    const std::lock_guard hold_catalog(catalog_mutex);
    is_held = true;
    spins ? Spin(is_done) : Ready();
  });
  AwaitHold();
  Sleeper waiter([] { Lookup(first_mutex); });
  Sleeper reader([] { const std::shared_lock hold(catalog_mutex); });
  if (spins) Ready();
  is_done = true;
  for (std::thread* thread : std::array<std::thread*, 3>{&owner, &waiter, &reader}) thread->join();
}

bool ReadLine() {
  std::array<char, 64> line{};
  return fgets(line.data(), line.size(), stdin) != nullptr;
}

// Each line of input lets all waits end, and starts new ones.
void Rounds() {
  for (bool goes_on = ReadLine(); goes_on;) {
    int items = 0;
    Sleeper consumer([&] { Consume(items); });
    second_mutex.lock();
    Sleeper waiter([] { Lookup(second_mutex); });
    consumer.AwaitSleep(), waiter.AwaitSleep();
    printf("%d 0\n", getpid()), fflush(stdout);
    goes_on = ReadLine();
    second_mutex.unlock();
    Produce(items, false);
    consumer.join(), waiter.join();
  }
}

void Abandoned() {
  std::thread([] { first_mutex.lock(); }).join();
  const Sleeper waiter([] { Lookup(first_mutex); });
  Ready();
  _exit(0);
}

void CheckKinds() {
  pthread_mutex_t* checking = NewMutex(PTHREAD_MUTEX_ERRORCHECK);
  CHECK(pthread_mutex_unlock(checking) == EPERM && pthread_mutex_lock(checking) == 0);
  errno = ENOENT;
  CHECK(pthread_mutex_lock(checking) == EDEADLK && pthread_mutex_trylock(checking) == EBUSY);
  std::thread([&] {
    const timespec soon = In(5);
    const timespec bad{soon.tv_sec + 9, -1};
    CHECK(pthread_mutex_timedlock(checking, &soon) == ETIMEDOUT);
    CHECK(pthread_mutex_timedlock(checking, &bad) == EINVAL);
    CHECK(pthread_mutex_unlock(checking) == EPERM);
  }).join();
  CHECK(pthread_mutex_unlock(checking) == 0);

  pthread_mutex_t* recursive = NewMutex(PTHREAD_MUTEX_RECURSIVE);
  for (int i = 0; i < 3; ++i) CHECK(pthread_mutex_lock(recursive) == 0);
  for (int i = 0; i < 3; ++i) CHECK(pthread_mutex_unlock(recursive) == 0);
  CHECK(pthread_mutex_unlock(recursive) == EPERM);

  pthread_mutex_t* robust = NewMutex(PTHREAD_MUTEX_NORMAL, true);
  for (const bool is_mended : {true, false}) {
    std::thread([&] { CHECK(pthread_mutex_lock(robust) == 0); }).join();
    CHECK(pthread_mutex_lock(robust) == EOWNERDEAD);
    if (is_mended) CHECK(pthread_mutex_consistent(robust) == 0);
    CHECK(pthread_mutex_unlock(robust) == 0);
  }
  for (int i = 0; i < 2; ++i)
    std::thread([&] { CHECK(pthread_mutex_lock(robust) == ENOTRECOVERABLE); }).join();

  pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
  CHECK(pthread_rwlock_rdlock(&lock) == 0 && pthread_rwlock_rdlock(&lock) == 0);
  const timespec soon = In(5);
  errno = ENOENT;
  std::thread([&] { CHECK(pthread_rwlock_timedwrlock(&lock, &soon) == ETIMEDOUT); }).join();
  CHECK(pthread_rwlock_unlock(&lock) == 0 && pthread_rwlock_unlock(&lock) == 0 && errno == ENOENT);
}

void CheckCancellation() {
  static pthread_mutex_t* mutex = NewMutex(PTHREAD_MUTEX_ERRORCHECK);
  static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  static bool was_cleaned = false;
  pthread_t thread{};
  const auto wait = [](void* /*unused*/) -> void* {
    pthread_mutex_lock(mutex);
    pthread_cleanup_push([](void*) { was_cleaned = pthread_mutex_unlock(mutex) == 0; }, nullptr);
    for (is_held = true;;) pthread_cond_wait(&never, mutex);
    pthread_cleanup_pop(0);
  };
  CHECK(pthread_create(&thread, nullptr, wait, nullptr) == 0);
  AwaitHold();
  CHECK(pthread_mutex_lock(mutex) == 0 && pthread_cancel(thread) == 0);
  CHECK(pthread_mutex_unlock(mutex) == 0);
  void* result = nullptr;
  CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED && was_cleaned);
}

// The child is forked while a thread waits, and then waits for its parent.
void CheckFork() {
  pthread_mutex_t* shared = NewMutex(PTHREAD_MUTEX_NORMAL);
  CHECK(pthread_mutex_lock(shared) == 0);
  first_mutex.lock();
  Sleeper waiter([] { Lookup(first_mutex); });
  waiter.AwaitSleep();
  const pid_t child = fork();
  first_mutex.unlock();
  if (child == 0) {
    Lookup(first_mutex);
    _exit(pthread_mutex_lock(shared) + pthread_mutex_unlock(shared));
  }
  waiter.join();
  usleep(50'000);
  int status = -1;
  CHECK(pthread_mutex_unlock(shared) == 0 && waitpid(child, &status, 0) == child && status == 0);
}

}  // namespace

int main(int /*count*/, char** words) {
  const std::map<std::string, std::function<void()>> scenes{
      {"culprit", Culprit},
      {"wrapped", [] { Collide([] { Compact(), Barrier(); }, Get); }},
      {"names", Names},
      {"idle", [] { Condition(false); }},
      {"retake", [] { Condition(true); }},
      {"deadlock", Deadlock},
      {"whole deadlock", WholeDeadlock},
      {"sleeping owner", [] { Stuck(false); }},
      {"spinning owner", [] { Stuck(true); }},
      {"abandoned", Abandoned},
      {"rounds", Rounds},
      {"behaviour", [] { CheckKinds(), CheckCancellation(), CheckFork(); }},
  };
  scenes.at(words[1])();
  SayOk();
}
