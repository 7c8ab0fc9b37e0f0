// What the programs under test have in common. Each prints "ok" if it was not harmed.
#pragma once

#include <sys/auxv.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>

#ifdef __clang__
#define KEEP extern "C" __attribute__((noinline))
#else
#define KEEP extern "C" __attribute__((noipa))
#endif

#define CHECK(condition)                                                  \
  do {                                                                    \
    if (!(condition)) {                                                   \
      dprintf(STDERR_FILENO, "FAIL line %d: %s\n", __LINE__, #condition); \
      _exit(1);                                                           \
    }                                                                     \
  } while (false)

// After a call, keeps it from becoming a jump.
inline void Barrier() { asm volatile("" ::: "memory"); }

// Makes a pointer escape, so that the compiler cannot drop the allocation.
inline void* Use(void* pointer) {
  asm volatile("" : "+r"(pointer) : : "memory");
  return pointer;
}

// Long enough for the sampler to strike, even on a busy machine.
inline void BurnCpu(long milliseconds) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  };
  for (const long end = now() + milliseconds; now() < end;) {
    for (int i = 0; i < 100'000; ++i) Barrier();
  }
}

// AT_MINSIGSTKSZ, which old headers lack.
inline size_t LeastSignalStack() { return getauxval(51); }

inline void SayOk() { CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3); }

[[gnu::noipa, gnu::noinline, maybe_unused]] static void LeakHere(size_t bytes) {
  CHECK(Use(malloc(bytes)));
}
