// stalwart MODE [PLUGIN]: checks its own work until a line arrives on its input. It prints "ready",
// and at the end "ok".
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

using namespace std::chrono_literals;

static const char* plugin;
static volatile sig_atomic_t signals_seen;

static void SayReady() { CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6); }

static bool HasInput() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  const int count = poll(&input, 1, 0);
  CHECK(count >= 0 || signals_seen != 0);
  return count > 0;
}

// The main thread works too, so that no idle thread is there for the taking.
static void OnThreads(int count, void (*step)()) {
  const auto work = [step] {
    while (!HasInput()) step();
  };
  std::vector<std::thread> threads(count - 1);
  for (std::thread& thread : threads) thread = std::thread(work);
  SayReady();
  work();
  for (std::thread& thread : threads) thread.join();
}

static void AllocateAndVerify() {
  unsigned char* blocks[200];
  const auto size = [](int i) { return size_t{8} + i * 37; };
  for (int i = 0; i < 200; ++i)
    blocks[i] = static_cast<unsigned char*>(memset(Use(malloc(size(i))), i, size(i)));
  for (int i = 0; i < 200; ++i) {
    auto* grown = static_cast<unsigned char*>(Use(realloc(blocks[i], 2 * size(i))));
    for (size_t at = 0; at < size(i); at += 64) CHECK(grown[at] == i);
    free(grown);
  }
  // Lets dowse's own threads have a turn on a small machine.
  std::this_thread::yield();
}

static void LoadAndUnload() {
  void* library = dlopen(plugin, RTLD_NOW);
  CHECK(library != nullptr && dlsym(library, "Entry") != nullptr && dlclose(library) == 0);
  for (int i = 0; i < 20'000; ++i) Barrier();
}

#ifdef __x86_64__
#define WIDE_VECTORS target("avx2")
#define IN_VECTOR_REGISTER "+x"
using Vector [[gnu::vector_size(32)]] = long;
#else
#define WIDE_VECTORS
#define IN_VECTOR_REGISTER "+w"
using Vector [[gnu::vector_size(16)]] = long;
#endif

// Keeps its state in vector registers, the red zone and errno.
KEEP __attribute__((WIDE_VECTORS)) void AddVectors() {
  constexpr long kRounds = 1'000'000;
  volatile long in_red_zone[8];
  for (long i = 0; i < 8; ++i) in_red_zone[i] = i;
  constexpr long kLanes = sizeof(Vector) / sizeof(long);
  Vector sums{};
  Vector steps{};
  for (long lane = 0; lane < kLanes; ++lane) steps[lane] = lane + 1;
  for (long i = 0; i < kRounds; ++i) {
    sums += steps;
    asm volatile("" : IN_VECTOR_REGISTER(sums), IN_VECTOR_REGISTER(steps));
  }
  if (sums[0] != kRounds || sums[kLanes - 1] != kLanes * kRounds) __builtin_trap();
  for (long i = 0; i < 8; ++i) {
    if (in_red_zone[i] != i) __builtin_trap();
  }
}

static void ComputeAmongSignals() {
  CHECK(signal(SIGALRM, [](int) { signals_seen = signals_seen + 1; }) != SIG_ERR);
  const itimerval often{{0, 300}, {0, 300}};
  CHECK(setitimer(ITIMER_REAL, &often, nullptr) == 0);
  OnThreads(1, [] {
    errno = EDOM;
    AddVectors();
    Barrier();
    CHECK(errno == EDOM);
  });
  for (const int seen = signals_seen; signals_seen == seen;) Barrier();
}

static void Read() {
  SayReady();
  char letter = 0;
  CHECK(read(STDIN_FILENO, &letter, 1) == 1);
}

static void Poll() {
  SayReady();
  pollfd input{STDIN_FILENO, POLLIN, 0};
  CHECK(poll(&input, 1, 3'600'000) == 1);
}

static void Epoll() {
  const int epoll = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
  SayReady();
  CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
}

static void Sleep() {
  OnThreads(1, [] {
    const auto start = std::chrono::steady_clock::now();
    const timespec time{0, 100'000'000};
    CHECK(nanosleep(&time, nullptr) == 0);
    CHECK(std::chrono::steady_clock::now() - start >= 100ms);
  });
}

// Each child loads a library, which it can do only if it was forked at a quiet moment.
static void ForkAndLoad() {
  std::thread forker([] {
    while (!HasInput()) {
      const pid_t child = fork();
      if (child == 0) _exit(alarm(60) != 0 || dlopen(plugin, RTLD_NOW) == nullptr);
      int status = 1;
      CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
  });
  SayReady();
  forker.join();
}

// Is nearly always in the kernel, in a call that a signal would cut short.
static void ReadZeros() {
  static char zeros[4 << 20];
  static const int device = open("/dev/zero", O_RDONLY);
  CHECK(read(device, zeros, sizeof zeros) == sizeof zeros);
}

struct TinyStack {
  unsigned char neighbour[16384];
  alignas(16) unsigned char stack[1024];
};

static void WaitOn(TinyStack& memory) {
  memset(memory.neighbour, 7, sizeof memory.neighbour);
  CHECK(write(STDOUT_FILENO, "", 0) == 0 &&
        read(STDIN_FILENO, memory.stack, 0) == 0);  // Binds them.
  ucontext_t scheduler;
  ucontext_t coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = {memory.stack, 0, sizeof memory.stack};
  coroutine.uc_link = &scheduler;
  makecontext(&coroutine, Read, 0);
  swapcontext(&scheduler, &coroutine);
  for (const unsigned char byte : memory.neighbour) CHECK(byte == 7);
}

static void WaitOnTinyStack() {
  static TinyStack among_data;
  WaitOn(among_data);
}

static void WaitOnLocalTinyStack() {
  TinyStack on_own_stack;
  WaitOn(on_own_stack);
}

static void WaitInHandler() {
  const auto handler = [](int) {
    Read();
    signals_seen = 1;
  };
  // It is CPU time, so the signal finds the thread in the loop and not in libc.
  const itimerval soon{{}, {0, 10'000}};
  CHECK(signal(SIGVTALRM, handler) != SIG_ERR && setitimer(ITIMER_VIRTUAL, &soon, nullptr) == 0);
  while (signals_seen == 0) Barrier();
}

static void WaitOnThreadsTinyStack() {
  std::thread([first = pthread_self()] {
    CHECK(pthread_join(first, nullptr) == 0);
    WaitOnTinyStack();
    SayOk();
    CHECK(fflush(stdout) == 0);
    _exit(0);
  }).detach();
  pthread_exit(nullptr);
}

static void KeepLoaderError() {
  CHECK(dlopen("missing-library", RTLD_NOW) == nullptr);
  Read();
  const char* error = dlerror();  // NOLINT(concurrency-mt-unsafe)
  CHECK(error != nullptr && strstr(error, "missing-library") != nullptr);
}

int main(int /*count*/, char** words) {
  plugin = words[2];
  const std::map<std::string, void (*)()> modes = {
      {"malloc", [] { OnThreads(3, AllocateAndVerify); }},
      {"dlopen", [] { OnThreads(2, LoadAndUnload); }},
      {"simd", ComputeAmongSignals},
      {"fork", ForkAndLoad},
      {"zeros", [] { OnThreads(1, ReadZeros); }},
      {"coroutine", WaitOnTinyStack},
      {"local_coroutine", WaitOnLocalTinyStack},
      {"thread_coroutine", WaitOnThreadsTinyStack},
      {"handler", WaitInHandler},
      {"dlerror", KeepLoaderError},
      {"read", Read},
      {"poll", Poll},
      {"epoll", Epoll},
      {"nanosleep", Sleep}};
  modes.at(words[1])();
  sigset_t mask{};
  CHECK(pthread_sigmask(SIG_BLOCK, nullptr, &mask) == 0 && sigisemptyset(&mask));
  SayOk();
}
