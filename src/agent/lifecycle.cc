#include "agent/lifecycle.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "agent/attach/requests.h"
#include "agent/hooks/child_environment.h"
#include "agent/hooks/event_api.h"
#include "agent/hooks/leak_sanitizer.h"
#include "agent/hooks/loading.h"
#include "agent/hooks/next_allocator.h"
#include "agent/hooks/old_block_watch.h"
#include "agent/interpreter/interpreter.h"
#include "agent/linking/libc.h"
#include "agent/linking/loaded_object.h"
#include "agent/linking/loader.h"
#include "agent/linking/module_index.h"
#include "agent/linking/next_function.h"
#include "agent/patching/patches.h"
#include "agent/patching/plan_requests.h"
#include "agent/sampling/cpu_sampler.h"
#include "agent/sampling/sample_decision.h"
#include "agent/start_values.h"
#include "agent/state.h"
#include "agent/transport/backpressure.h"
#include "agent/transport/handshake.h"
#include "agent/transport/ring_change.h"
#include "agent/transport/scoped_writer.h"
#include "wire/attach_request.h"

namespace dowse::agent {
namespace {

constinit bool is_starting = false;  // None of the program's code has run yet.

bool WipeOnFork(void* pages, size_t bytes) {
  return SystemCall(SYS_madvise, pages, bytes, MADV_WIPEONFORK) == 0;
}

void PrepareSampledSet() {
  const wire::Config& config = inherited.config;
  const bool exact = config.ignores_heap == 0 && config.auto_interval == 0 &&
                     config.chooses_heaps == 0 && config.interval == wire::Interval::kExact;
  session.sampled.Start(exact ? nullptr : &inherited.sampled_levels, [](size_t bytes) -> void* {
    void* pages = MayCallKernel() ? MapPrivate<std::byte>(bytes) : nullptr;
    return pages != nullptr && WipeOnFork(pages, bytes) ? pages : nullptr;
  });
}

std::array<ThreadWriter*, 2> InheritedWriters() {
  return this_thread.session_key == inherited.key ? this_thread.writers
                                                  : std::array<ThreadWriter*, 2>{};
}

void LeaveParentSession() {
  inherited.writers.Abandon(InheritedWriters());
  inherited.shared = nullptr;
}

// A child that is not recorded may still have to finish a hook that a signal handler forked in.
void LetInterruptedHookFinish() {
  session.shared = inherited.shared;
  PrepareSampledSet();
  session.sampled.Stop();
  const bool is_writing = std::ranges::any_of(
      InheritedWriters(), [](ThreadWriter* writer) { return writer && writer->user_sp != 0; });
  if (MayCallKernel() && (is_writing || inherited.config.only_pid != 0)) LeaveParentSession();
}

// Returns false if the collector was not told of this process.
bool Connect(wire::HelloKind kind) {
  const wire::Config& config = inherited.config;
  const CollectorSocket socket(config);
  if (!socket.connected()) return false;

  wire::Hello hello{.kind = kind, .time = Now()};
  hello.was_running = kind == wire::HelloKind::kAttached && !is_starting;
  hello.key = (hello.time * 0x9e3779b97f4a7c15 + session.pid) | uint64_t{1} << 63U;
  hello.parent_key = inherited.key != 0 ? inherited.key : config.ancestor_key;
  hello.parent_pid = static_cast<int32_t>(SystemCall(SYS_getppid));
  if (inherited.has_own_allocator) hello.obstacle = wire::Obstacle::kOwnAllocator;

  const ScopedDescriptor pidfd(SystemCall(SYS_pidfd_open, session.pid, 0));
  const uint32_t rings = RingsAllowed(config.ring_bytes);
  const ScopedDescriptor memory(CreateSharedMemory(rings, config.ring_bytes));
  // Writers of an earlier attach still point there.
  void* const place = kind == wire::HelloKind::kAttached ? inherited.writers.shared() : nullptr;
  auto* shared = MappingOrNull<wire::SharedMemory>(
      SystemCall(SYS_mmap, place, sizeof(wire::SharedMemory), PROT_READ | PROT_WRITE,
                 MAP_SHARED | (place != nullptr ? MAP_FIXED : 0), memory.get(), 0));
  if (shared == nullptr) {
    hello.obstacle = wire::Obstacle::kNoSharedMemory;
    return socket.Send(hello, InitialArguments(), {pidfd.get()});
  }
  shared->header.magic = wire::kHeaderMagic;
  shared->header.has_other_allocator = inherited.other_allocator != nullptr || IsMusl();
  shared->header.bypasses_hooks = inherited.bypasses_hooks ? 1 : 0;
  shared->header.unhooked_slots = inherited.unhooked_slots;
  if (kind == wire::HelloKind::kForked) DescribeInterpreter(shared->header.interpreter);
  DescribePatches(*shared);
  if (config.cpu_period_ns != 0)
    shared->header.first_cpu_ns = ReadCpuClock(CLOCK_PROCESS_CPUTIME_ID);
  const ScopedDescriptor executable(
      SystemCall(SYS_openat, AT_FDCWD, "/proc/self/exe", O_RDONLY | O_CLOEXEC));
  if (!pidfd.valid() ||
      !socket.Send(hello, InitialArguments(), {pidfd.get(), memory.get(), executable.get()})) {
    if (place == nullptr) SystemCall(SYS_munmap, shared, sizeof *shared);
    return false;
  }

  if (kind != wire::HelloKind::kAttached) LeaveParentSession();
  inherited.writers.Start(shared, rings, config.ring_bytes);
  inherited.shared = session.shared = shared;
  inherited.key = hello.key;
  RememberSettings(config, hello.key);
  session.start_time = hello.time;
  session.collector_pid = socket.collector_pid();
  AllowLeakScan();
  PrepareSampledSet();
  if (inherited.was_running) StartOldBlockWatch();
  session.key.store(hello.key, std::memory_order_release);
  UpdateRecordingFlag();
  return true;
}

void ConnectOnce(wire::HelloKind kind) {
  uint64_t expected = kNotConnected;
  if (!session.key.compare_exchange_strong(expected, kNotRecording) || !inherited.configured)
    return;
  const int32_t only_pid = inherited.config.only_pid;
  if (only_pid != 0 && kind == wire::HelloKind::kForked) return;
  if (!MayCallKernel()) return NoteUnreachedChild();
  session.pid = static_cast<int32_t>(SystemCall(SYS_getpid));
  if (only_pid != 0 && only_pid != session.pid) return;
  if (!Connect(kind)) NoteUnreachedChild();
}

// An injected copy is named for a descriptor, which a debugger would look for among its own.
bool RenameIfInjected() {
  constexpr std::string_view kName = "dowse";
  if (!Sets(AgentMap().l_name, wire::kInjectedPrefix)) return false;
  std::memcpy(AgentMap().l_name, kName.data(), kName.size() + 1);
  return true;
}

// exit runs a thread's destructors before all others.
void WatchForDestructors() {
  const LoadedObject libc(*LibcMap());
  const Elf64_Sym* symbol = libc.FindFunction("__cxa_thread_atexit_impl");
  if (symbol == nullptr) return;
  using Destructor = void (*)(void*);
  const Destructor pause = [](void* /*unused*/) {
    if (IsRecording() && IsSessionsOwnProcess()) PauseBeforeDestructors();
  };
  const uint64_t countdown = this_thread.sampler.Mute();
  reinterpret_cast<int (*)(Destructor, void*, void*)>(libc.AddressOf(*symbol))(pause, nullptr,
                                                                               &inherited);
  this_thread.sampler.Resume(countdown);
}

[[gnu::constructor]] void OnLoad() {
  if (!IsChosenAgent()) return;
  EnsureStarted();
  // These two lock, so they cannot be called from a hook.
  const uint64_t countdown = this_thread.sampler.Mute();
  CallAtFork(
      [] {
        ++inherited.forks;
        BeforeFork();
      },
      AfterForkInParent, AfterForkInChild);
  CallAtExit(NoteExit);
  this_thread.sampler.Resume(countdown);
  if (IsRecording() && inherited.config.finds_leaks != 0) WatchForDestructors();
  is_starting = CameWithProgram(AgentMap());
  if (!inherited.configured && !IsMusl() && !RenameIfInjected()) PrepareForAttach();
  is_starting = false;
  if (inherited.config.cpu_period_ns != 0) JoinSession();
}

// Whatever came with the program precedes the loader in its list, or follows a preloaded agent.
const link_map* LastPermanentModule() {
  const link_map* last = LoaderMap();
  while (inherited.is_preloaded && last->l_next != nullptr) last = last->l_next;
  return last;
}

// Writers outlive the recording, so that attaching again and again needs no more of them.
void KeepOrDropWriters() {
  const bool are_kept =
      std::exchange(this_thread.pool_generation, inherited.writers.generation()) ==
      inherited.writers.generation();
  if (are_kept) this_thread.label_depth = 0;
  for (ThreadWriter** writer :
       {&this_thread.writers.front(), &this_thread.writers.back(), &this_thread.time_writer}) {
    if (*writer != nullptr &&
        (!are_kept || (*writer)->user_sp != 0 || !inherited.writers.Renew(**writer)))
      *writer = nullptr;
  }
}

}  // namespace

void EnsureStarted() {
  if (inherited.started) return;
  inherited.started = true;
  inherited.is_preloaded = ExportsHooks();
  StudyLibc();
  inherited.last_permanent_module = LastPermanentModule();
  if (NeedsModuleIndex()) IndexNewModules();
  FindAllocator();
  const char* text = FindVariable(InitialEnvironment(), wire::kConfigVariable);
  inherited.configured = inherited.is_preloaded && text != nullptr &&
                         wire::ReadConfig(text, inherited.config) &&
                         WipeOnFork(&session, sizeof session);
  if (inherited.configured) {
    RememberSettings(inherited.config, inherited.config.ancestor_key);
    MeasureMainStack();
  }
  if (inherited.is_preloaded) HookPermanentExtensions();
  if (inherited.configured && NeedsModuleIndex()) WatchLoader(nullptr);
  ConnectOnce(wire::HelloKind::kNewImage);
  if (IsRecording()) PatchAtStart();
  if (IsRecording()) HookInterpreter();
  if (IsRecording() && inherited.config.finds_leaks != 0) OfferLeakSanitizerInterface();
}

bool JoinLate(const wire::Config& config) {
  if (!WipeOnFork(&session, sizeof session)) return false;
  session.key = kNotRecording;
  session.pid = static_cast<int32_t>(SystemCall(SYS_getpid));
  inherited.config = config;
  if (config.only_pid != 0) inherited.config.only_pid = session.pid;
  inherited.was_attached = true;
  inherited.was_running = !is_starting;
  inherited.bypasses_hooks = false;
  inherited.unhooked_slots = 0;
  MeasureMainStack();
  session.sampled.Clear(Discard);
  StopOldBlockWatch();
  std::construct_at(&session.auto_interval);
  std::construct_at(&session.backlog);
  std::construct_at(&session.wait_budget);
  std::construct_at(&session.modules);
  session.stalled_beat = 0;
  session.samples_from = 0;
  session.widened_interval = wire::Interval::kExact;
  session.has_definitions = false;
  session.has_hooked_allocator = false;
  return inherited.configured = Connect(wire::HelloKind::kAttached);
}

void ReleaseSession() {
  StopAllTimers();
  inherited.writers.Release();
  inherited.shared = nullptr;
  session.sampled.Clear(Discard);
  StopOldBlockWatch();
}

// The child connects at once, before it can drop its rights or enter a sandbox.
void AfterForkInChild() {
  if (session.forks_under_way != 0) session.forks_under_way = 0;  // Only a recording's is wiped.
  if (!inherited.configured) return;
  CarryLabelsThrough([] { ConnectOnce(wire::HelloKind::kForked); });
  if (!IsRecording() && inherited.shared != nullptr) LetInterruptedHookFinish();
  this_thread.sampler.Interrupt();
  if (inherited.config.cpu_period_ns != 0) JoinSession();
}

bool JoinSession() {
  EnsureStarted();
  if (session.key.load(std::memory_order_relaxed) == kNotConnected) {
    ConnectOnce(wire::HelloKind::kForked);
  }
  const uint64_t key = session.key.load(std::memory_order_acquire);
  if (key <= kNewThread) {
    this_thread.sampler.Pause();
    return false;
  }
  if (this_thread.session_key != key) {
    const RingChange change;
    // It is joining already if a signal handler has interrupted this very block.
    if (!change || std::exchange(this_thread.is_joining, true)) return false;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const uint64_t seed = inherited.config.seed != 0 ? inherited.config.seed : key;
    KeepOrDropWriters();
    this_thread.is_announced = false;
    this_thread.session_key = key;
    this_thread.sampler.Seed(seed * 0xd1342543de82ef95 + inherited.forks * 0x2545f4914f6cdd1d +
                             session.threads_seeded++ * 0xda942042e4dd58b5);
    DrawNextSample();
    if (inherited.config.cpu_period_ns != 0) StartSamplingThread();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    this_thread.is_joining = false;
  }
  return true;
}

void StopRecording(wire::GaveUp why) {
  if (!IsRecording()) return;
  if (why != wire::GaveUp::kNo) session.shared->header.gave_up = why;
  session.key = kNotRecording;
  session.sampled.Stop();
  UpdateRecordingFlag();
}

void NoteExit(int code) {
  if (!IsRecording() || !IsSessionsOwnProcess()) return;
  session.shared->header.exit_code = code != kUnknownStatus ? code & 0xff : UINT32_MAX;
  session.shared->header.exit_time = Now();
  NoteCpuTime();
  PauseAtExit(reinterpret_cast<uintptr_t>(DOWSE_LIBC(exit)));
}

void AllowLeakScan() {
  if (inherited.config.finds_leaks != 0 && !inherited.was_attached)
    SystemCall(SYS_prctl, PR_SET_PTRACER, session.collector_pid, 0, 0, 0);
}

void NoteCpuTime() {
  if (inherited.config.cpu_period_ns != 0 && IsRecording() && IsSessionsOwnProcess()) {
    session.shared->header.last_cpu_ns = ReadCpuClock(CLOCK_PROCESS_CPUTIME_ID);
  }
}

void NoteBypass() {
  inherited.bypasses_hooks = true;
  if (IsRecording()) session.shared->header.bypasses_hooks = 1;
}

void NoteUnhookedSlots(uint32_t count) {
  inherited.unhooked_slots = count;
  if (IsRecording()) session.shared->header.unhooked_slots = count;
}

void NoteUnreachedChild() {
  // In a child that could not connect, this is still its nearest recorded ancestor's memory.
  if (inherited.shared != nullptr) ++inherited.shared->header.unreached_children;
}

}  // namespace dowse::agent
