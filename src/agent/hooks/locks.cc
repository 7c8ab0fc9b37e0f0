// A hook first tries the lock. Only if that fails does it time the real call.
#include "agent/hooks/locks.h"

#include <pthread.h>
#include <threads.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "agent/interpreter/interpreter.h"
#include "agent/linking/libc.h"
#include "agent/linking/next_function.h"
#include "agent/linking/redirects.h"
#include "wire/mutex_layout.h"

namespace dowse::agent {
namespace {

using wire::LockKind;
using Outcome = LockWait::Outcome;

// Each takes its object, and up to three more words.
using LockFunction = int (*)(void*, uintptr_t, uintptr_t, uintptr_t);

enum class Job : uint8_t {
  kLock,
  kTry,
  kUnlock,
  kRead,
  kWrite,
  kTryEither,
  kLeave,
  kWait,
  kSignal
};
enum class Timeout : uint8_t { kNone, kDeadline, kClockAndDeadline };

struct Hooked {
  const char* name;
  Job job;
  Timeout timeout = Timeout::kNone;
  int timed_out = ETIMEDOUT;
};

// The others depend on the first three.
constexpr size_t kTryMutex = 0;
constexpr size_t kTryRead = 1;
constexpr size_t kTryWrite = 2;
constexpr auto kHooked = std::to_array<Hooked>({
    {"pthread_mutex_trylock", Job::kTry},
    {"pthread_rwlock_tryrdlock", Job::kTryEither},
    {"pthread_rwlock_trywrlock", Job::kTryEither},
    {"pthread_mutex_unlock", Job::kUnlock},
    {"pthread_rwlock_unlock", Job::kLeave},
    {"pthread_mutex_lock", Job::kLock},
    {"pthread_mutex_timedlock", Job::kLock, Timeout::kDeadline},
    {"pthread_mutex_clocklock", Job::kLock, Timeout::kClockAndDeadline},
    {"pthread_rwlock_rdlock", Job::kRead},
    {"pthread_rwlock_timedrdlock", Job::kRead, Timeout::kDeadline},
    {"pthread_rwlock_clockrdlock", Job::kRead, Timeout::kClockAndDeadline},
    {"pthread_rwlock_wrlock", Job::kWrite},
    {"pthread_rwlock_timedwrlock", Job::kWrite, Timeout::kDeadline},
    {"pthread_rwlock_clockwrlock", Job::kWrite, Timeout::kClockAndDeadline},
    {"pthread_cond_wait", Job::kWait},
    {"pthread_cond_timedwait", Job::kWait, Timeout::kDeadline},
    {"pthread_cond_clockwait", Job::kWait, Timeout::kClockAndDeadline},
    {"pthread_cond_signal", Job::kSignal},
    {"pthread_cond_broadcast", Job::kSignal},
    {"mtx_trylock", Job::kTry},
    {"mtx_unlock", Job::kUnlock},
    {"mtx_lock", Job::kLock},
    {"mtx_timedlock", Job::kLock, Timeout::kDeadline, thrd_timedout},
    {"cnd_wait", Job::kWait},
    {"cnd_timedwait", Job::kWait, Timeout::kDeadline, thrd_timedout},
    {"cnd_signal", Job::kSignal},
    {"cnd_broadcast", Job::kSignal},
});
constinit std::array<LockFunction, kHooked.size()> real_functions{};
constinit bool has_glibc_mutexes = false;

template <size_t Index>
int Try(void* lock) {
  using Any = void (*)();
  return reinterpret_cast<int (*)(void*)>(reinterpret_cast<Any>(real_functions[Index]))(lock);
}

const wire::GlibcMutex& GlibcMutexAt(const void* mutex) {
  return *static_cast<const wire::GlibcMutex*>(mutex);
}

uint32_t WordOf(const void* mutex) {
  return __atomic_load_n(&GlibcMutexAt(mutex).word, __ATOMIC_RELAXED);
}

// The outermost hold is the one that counts.
bool IsHeldTwice(const void* mutex) { return has_glibc_mutexes && GlibcMutexAt(mutex).count > 1; }

// A try would succeed where the real call refuses its arguments.
bool IsValid(Timeout timeout, uintptr_t first, uintptr_t second) {
  if (timeout == Timeout::kNone) return true;
  const bool has_clock = timeout == Timeout::kClockAndDeadline;
  const auto clock = static_cast<clockid_t>(first);
  const auto* deadline = reinterpret_cast<const timespec*>(has_clock ? second : first);
  return (!has_clock || clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC) &&
         deadline != nullptr && deadline->tv_nsec >= 0 && deadline->tv_nsec < 1'000'000'000;
}

Outcome OutcomeOf(int result, int timed_out) {
  if (result == timed_out) return Outcome::kGaveUp;
  return result == 0 || result == EOWNERDEAD ? Outcome::kEnded : Outcome::kRefused;
}

// For a lock that was not to be had at once. A try is not harmless on robust mutexes and those with
// priorities, so these all come here, and only their word says whether they are free.
[[gnu::noinline]] int AwaitLock(size_t index, void* lock, uintptr_t first, uintptr_t second,
                                arch::HookFrame frame) {
  const bool is_mutex = kHooked[index].job == Job::kLock;
  const uint32_t word = is_mutex && has_glibc_mutexes ? WordOf(lock) : wire::GlibcMutex::kAwaited;
  int result = 0;
  if (is_mutex && has_glibc_mutexes && GlibcMutexAt(lock).IsSpecialAndFree(word)) {
    result = real_functions[index](lock, first, second, 0);
  } else {
    LockWait wait(lock, is_mutex ? LockKind::kMutex : LockKind::kReadWrite,
                  word != wire::GlibcMutex::kAwaited);
    result = real_functions[index](lock, first, second, 0);
    const bool is_nested = is_mutex && result == 0 && IsHeldTwice(lock);
    wait.End(is_nested ? Outcome::kRefused : OutcomeOf(result, kHooked[index].timed_out), frame);
  }
  if ((result == 0 || result == EOWNERDEAD) && !(is_mutex && IsHeldTwice(lock)))
    NoteAcquisition(lock, frame);
  return result;
}

// Without a second thread, glibc's own call needs no atomic instruction, and a try does.
template <size_t Index>
[[gnu::always_inline]] inline bool TakeMutexAtOnce(void* mutex) {
  if (!has_glibc_mutexes) return !wire::IsSpecialMuslMutex(mutex) && Try<kTryMutex>(mutex) == 0;
  if (!GlibcMutexAt(mutex).is_plain()) return false;
  if (kHooked[Index].timeout == Timeout::kNone && IsSingleThreaded() &&
      GlibcMutexAt(mutex).kind == 0 && WordOf(mutex) == 0)
    return Try<Index>(mutex) == 0;
  return Try<kTryMutex>(mutex) == 0;
}

template <size_t Index>
int Lock(void* lock, uintptr_t first, uintptr_t second, uintptr_t /*unused*/) {
  constexpr Hooked kSelf = kHooked[Index];
  if (!IsValid(kSelf.timeout, first, second)) return real_functions[Index](lock, first, second, 0);
  if (kSelf.timeout == Timeout::kNone) first = second = 0;  // They need not be kept.
  constexpr size_t kTry = kSelf.job == Job::kRead ? kTryRead : kTryWrite;
  const bool is_taken =
      kSelf.job == Job::kLock ? TakeMutexAtOnce<Index>(lock) : Try<kTry>(lock) == 0;
  int result = 0;
  if (!is_taken) [[unlikely]] {
    result = AwaitLock(Index, lock, first, second, arch::ThisFrame());
  } else if (kSelf.job != Job::kLock || !IsHeldTwice(lock)) {
    NoteAcquisition(lock, arch::ThisFrame());
  }
  arch::KeepThisFrame();
  return result;
}

template <size_t Index>
int TryLock(void* lock, uintptr_t /*unused*/, uintptr_t /*unused*/, uintptr_t /*unused*/) {
  const int result = Try<Index>(lock);
  if (result == 0 && (kHooked[Index].job != Job::kTry || !IsHeldTwice(lock)))
    NoteAcquisition(lock, arch::ThisFrame());
  arch::KeepThisFrame();
  return result;
}

bool MayBeAwaited(const void* mutex) {
  return !has_glibc_mutexes || (WordOf(mutex) != wire::GlibcMutex::kHeld && !IsHeldTwice(mutex));
}

// The hook jumps here, so this has the program's call right above it.
template <size_t Index>
[[gnu::noinline]] int UnlockAwaited(void* lock) {
  NoteRelease(lock, arch::ThisFrame());
  return Try<Index>(lock);
}

template <size_t Index>
int Unlock(void* lock, uintptr_t /*unused*/, uintptr_t /*unused*/, uintptr_t /*unused*/) {
  if (kHooked[Index].job == Job::kUnlock ? MayBeAwaited(lock)
                                         : contention->table.Find(lock) != nullptr) [[unlikely]] {
    return UnlockAwaited<Index>(lock);
  }
  return Try<Index>(lock);
}

template <size_t Index>
int Wait(void* condition, uintptr_t mutex_word, uintptr_t first, uintptr_t second) {
  constexpr Hooked kSelf = kHooked[Index];
  const auto* mutex = reinterpret_cast<const void*>(mutex_word);
  const arch::HookFrame frame = arch::ThisFrame();
  if (MayBeAwaited(mutex)) NoteRelease(mutex, frame);
  int result = 0;
  if (IsInterpretersLock(condition)) {
    LockWait wait(condition, LockKind::kInterpreter);
    result = real_functions[Index](condition, mutex_word, first, second);
    wait.End(OutcomeOf(result, kSelf.timed_out), frame);
  } else {
    ConditionWait wait(condition, mutex);
    result = real_functions[Index](condition, mutex_word, first, second);
    const uintptr_t deadline = kSelf.timeout == Timeout::kDeadline ? first : second;
    wait.End(result == kSelf.timed_out ? reinterpret_cast<const timespec*>(deadline) : nullptr,
             frame);
  }
  NoteAcquisition(mutex, frame);
  arch::KeepThisFrame();
  return result;
}

template <size_t Index>
int Signal(void* condition, uintptr_t /*unused*/, uintptr_t /*unused*/, uintptr_t /*unused*/) {
  NoteSignal(condition, arch::ThisFrame());
  return Try<Index>(condition);
}

template <size_t Index>
constexpr LockFunction HookFor() {
  constexpr Job kJob = kHooked[Index].job;
  if constexpr (kJob == Job::kTry || kJob == Job::kTryEither) return TryLock<Index>;
  if constexpr (kJob == Job::kUnlock || kJob == Job::kLeave) return Unlock<Index>;
  if constexpr (kJob == Job::kWait) return Wait<Index>;
  if constexpr (kJob == Job::kSignal) return Signal<Index>;
  return Lock<Index>;
}

constexpr auto kLockHooks = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array{HookFor<Index>()...};
}
(std::make_index_sequence<kHooked.size()>());

// A library that stands in front, such as a sanitizer, must not see tries that nobody made.
Definition FindInLibc(const char* name) {
  Definition found = FindNext(name);
  while (found.object != nullptr && !IsPartOfLibc(found.object))
    found = FindDefinition(name, found.object->l_next);
  return found;
}

}  // namespace

void HookLocks() {
  if (!PrepareForContention()) return;
  has_glibc_mutexes = !IsMusl();
  std::array<const link_map*, kHooked.size()> objects{};
  for (size_t index = 0; index < kHooked.size(); ++index) {
    const Definition found = FindInLibc(kHooked[index].name);
    // An old glibc has no threads without libpthread.
    if (found.object == nullptr && index <= kTryWrite) return;
    real_functions[index] = reinterpret_cast<LockFunction>(found.address);
    objects[index] = found.object;
  }
  for (size_t index = 0; index < kHooked.size(); ++index) {
    if (objects[index] != nullptr)
      Redirect(*objects[index], kHooked[index].name, reinterpret_cast<void*>(kLockHooks[index]),
               Role::kOther);
  }
}

long WatchFutex(const std::array<long, 6>& arguments, arch::HookFrame frame) {
  const auto call = [&] {
    return DOWSE_NEXT(syscall)(SYS_futex, arguments[0], arguments[1], arguments[2], arguments[3],
                               arguments[4], arguments[5]);
  };
  const auto* word = reinterpret_cast<const void*>(arguments[0]);
  const int operation = static_cast<int>(arguments[1]) & FUTEX_CMD_MASK;
  if (operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET || operation == FUTEX_UNLOCK_PI)
    NoteRelease(word, frame);
  if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET && operation != FUTEX_LOCK_PI)
    return call();
  LockWait wait(word, LockKind::kFutex);
  const long result = call();
  const int error = result == 0 ? 0 : errno;
  wait.End(OutcomeOf(error == EINTR ? ETIMEDOUT : error, ETIMEDOUT), frame);
  if (result != 0) errno = error;
  return result;
}

}  // namespace dowse::agent
