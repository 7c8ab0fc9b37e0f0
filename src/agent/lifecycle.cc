#include "agent/lifecycle.h"

#include <fcntl.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "agent/allocator.h"
#include "agent/environment.h"
#include "agent/events.h"
#include "agent/handshake.h"
#include "agent/loaded_object.h"
#include "agent/recorder.h"
#include "agent/scoped_lane.h"
#include "agent/start_values.h"
#include "agent/state.h"
#include "agent/time_sampler.h"

namespace dowse::agent {
namespace {

constinit bool python_pools = false;

bool UsesPythonPools() {
  const char* choice = FindVariable(InitialEnvironment(), "PYTHONMALLOC=");
  return (choice == nullptr || !Sets(choice, "malloc")) &&
         FindDefinition("PyObject_Malloc", &ExecutableMap()).address != nullptr;
}

bool WipeOnFork(void* pages, size_t bytes) {
  return SystemCall(SYS_madvise, pages, bytes, MADV_WIPEONFORK) == 0;
}

void PrepareSampledSet() {
  const wire::Config& config = lineage.config;
  const bool exact = config.ignores_heap == 0 && config.auto_interval == 0 &&
                     config.interval == wire::Interval::kExact;
  session.sampled.Start(exact ? nullptr : &lineage.sampled_levels, [](size_t bytes) -> void* {
    void* pages = MayCallKernel() ? MapPrivate<std::byte>(bytes) : nullptr;
    return pages != nullptr && WipeOnFork(pages, bytes) ? pages : nullptr;
  });
}

std::array<Lane*, 2> InheritedLanes() {
  return this_thread.session_key == lineage.key ? this_thread.lanes : std::array<Lane*, 2>{};
}

void LeaveParentSession() {
  lineage.lanes.Abandon(InheritedLanes());
  lineage.shared = nullptr;
}

// A child that is not recorded may still have to finish a hook that a signal handler forked in.
void LetInterruptedHookFinish() {
  session.shared = lineage.shared;
  PrepareSampledSet();
  session.sampled.Stop();
  const bool is_writing =
      std::ranges::any_of(InheritedLanes(), [](Lane* lane) { return lane && lane->user_sp != 0; });
  if (MayCallKernel() && (is_writing || lineage.config.only_pid != 0)) LeaveParentSession();
}

// Returns false if the collector was not told of this process.
bool Connect(wire::Greeting greeting) {
  const wire::Config& config = lineage.config;
  const CollectorSocket socket(config);
  if (!socket.connected()) return false;

  wire::Hello hello{.greeting = greeting, .python_pools = python_pools, .time = Now()};
  hello.key = (hello.time * 0x9e3779b97f4a7c15 + session.pid) | uint64_t{1} << 63U;
  hello.parent_key = lineage.key != 0 ? lineage.key : config.ancestor_key;
  hello.parent_pid = static_cast<int32_t>(SystemCall(SYS_getppid));
  if (lineage.has_own_allocator) hello.obstacle = wire::Obstacle::kOwnAllocator;

  const ScopedDescriptor pidfd(SystemCall(SYS_pidfd_open, session.pid, 0));
  const uint32_t rings = RingsAllowed(config.ring_bytes);
  const ScopedDescriptor memory(CreateSharedMemory(rings, config.ring_bytes));
  auto* shared = MappingOrNull<wire::SharedMemory>(
      SystemCall(SYS_mmap, nullptr, sizeof(wire::SharedMemory), PROT_READ | PROT_WRITE, MAP_SHARED,
                 memory.get(), 0));
  if (shared == nullptr) {
    hello.obstacle = wire::Obstacle::kNoSharedMemory;
    return socket.Send(hello, InitialArguments(), {pidfd.get()});
  }
  shared->header.magic = wire::kHeaderMagic;
  if (config.cpu_period_ns != 0)
    shared->header.first_cpu_ns = ReadCpuClock(CLOCK_PROCESS_CPUTIME_ID);
  const ScopedDescriptor executable(
      SystemCall(SYS_openat, AT_FDCWD, "/proc/self/exe", O_RDONLY | O_CLOEXEC));
  if (!pidfd.valid() ||
      !socket.Send(hello, InitialArguments(), {pidfd.get(), memory.get(), executable.get()})) {
    SystemCall(SYS_munmap, shared, sizeof *shared);
    return false;
  }

  LeaveParentSession();
  lineage.lanes.Start(shared, rings, config.ring_bytes);
  lineage.shared = session.shared = shared;
  lineage.key = hello.key;
  RememberSettings(config, hello.key);
  session.start_time = hello.time;
  session.collector_pid = socket.collector_pid();
  PrepareSampledSet();
  session.key.store(hello.key, std::memory_order_release);
  TellClient();
  return true;
}

void ConnectOnce(wire::Greeting greeting) {
  uint64_t expected = kNotConnected;
  if (!session.key.compare_exchange_strong(expected, kNotRecording) || !lineage.configured) return;
  const int32_t only_pid = lineage.config.only_pid;
  if (only_pid != 0 && greeting == wire::Greeting::kForked) return;
  if (!MayCallKernel()) return NoteUnreachedChild();
  session.pid = static_cast<int32_t>(SystemCall(SYS_getpid));
  if (only_pid != 0 && only_pid != session.pid) return;
  if (!Connect(greeting)) NoteUnreachedChild();
}

[[gnu::constructor]] void OnLoad() {
  EnsureStarted();
  if (!lineage.configured) return;
  // These two lock, so they cannot be called from a hook.
  pthread_atfork([] { ++lineage.forks; }, nullptr, AfterForkInChild);
  on_exit([](int code, void* /*unused*/) { NoteExit(code); }, nullptr);
  if (lineage.config.cpu_period_ns != 0) JoinSession();
}

}  // namespace

void EnsureStarted() {
  if (lineage.started) return;
  lineage.started = true;
  FindAllocator();
  const char* text = FindVariable(InitialEnvironment(), wire::kConfigVariable);
  lineage.configured = text != nullptr && wire::ReadConfig(text, lineage.config) &&
                       WipeOnFork(&session, sizeof session);
  if (lineage.configured) {
    RememberSettings(lineage.config, lineage.config.ancestor_key);
    MeasureMainStack();
    python_pools = UsesPythonPools();
    for (const link_map* map = &AgentMap(); map != nullptr; map = map->l_next) {
      lineage.last_permanent_module = map;
    }
    HookAllocatorExtensions();
  }
  ConnectOnce(wire::Greeting::kNewImage);
}

// The child connects at once, before it can drop its rights or enter a sandbox.
void AfterForkInChild() {
  CarryLabelsThrough([] { ConnectOnce(wire::Greeting::kForked); });
  if (!IsRecording() && lineage.shared != nullptr) LetInterruptedHookFinish();
  this_thread.sampler.Interrupt();
  if (lineage.config.cpu_period_ns != 0) JoinSession();
}

bool JoinSession() {
  EnsureStarted();
  if (session.key.load(std::memory_order_relaxed) == kNotConnected) {
    ConnectOnce(wire::Greeting::kForked);
  }
  const uint64_t key = session.key.load(std::memory_order_acquire);
  if (key <= kNewThread) {
    this_thread.sampler.Pause();
    return false;
  }
  if (this_thread.session_key != key) {
    const uint64_t seed = lineage.config.seed != 0 ? lineage.config.seed : key;
    this_thread.lanes = {};
    this_thread.time_lane = nullptr;
    this_thread.is_introduced = false;
    this_thread.session_key = key;
    this_thread.sampler.Seed(seed * 0xd1342543de82ef95 + lineage.forks * 0x2545f4914f6cdd1d +
                             session.threads_seeded++ * 0xda942042e4dd58b5);
    DrawNextSample();
    if (lineage.config.cpu_period_ns != 0) StartSamplingThread();
  }
  return true;
}

void StopRecording(wire::GaveUp why) {
  if (!IsRecording()) return;
  if (why != wire::GaveUp::kNo) session.shared->header.gave_up = why;
  session.key = kNotRecording;
  session.sampled.Stop();
  TellClient();
}

void NoteExit(int code) {
  if (!IsRecording() || !IsSessionsOwnProcess()) return;
  session.shared->header.exit_code = code & 0xff;
  session.shared->header.exit_time = Now();
  NoteCpuTime();
}

void NoteCpuTime() {
  if (lineage.config.cpu_period_ns != 0 && IsRecording() && IsSessionsOwnProcess()) {
    session.shared->header.last_cpu_ns = ReadCpuClock(CLOCK_PROCESS_CPUTIME_ID);
  }
}

void NoteUnreachedChild() {
  // In a child that could not connect, this is still its nearest recorded ancestor's memory.
  if (lineage.shared != nullptr) ++lineage.shared->header.unreached_children;
}

}  // namespace dowse::agent
