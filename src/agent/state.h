// All of the agent's state, grouped by what becomes of it in a forked child.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/interpreter/sent_frames.h"
#include "agent/sampling/auto_interval.h"
#include "agent/sampling/large_block_credit.h"
#include "agent/sampling/old_blocks.h"
#include "agent/sampling/sampled_set.h"
#include "agent/sampling/sampler.h"
#include "agent/stacks/module_watch.h"
#include "agent/system.h"
#include "agent/transport/backlog.h"
#include "agent/transport/thread_writer.h"
#include "agent/transport/wait_budget.h"
#include "arch/cpu.h"
#include "wire/session.h"

namespace dowse::agent {

// Values of Session::key that name no session.
inline constexpr uint64_t kNotConnected = 0;
inline constexpr uint64_t kNotRecording = 1;
inline constexpr uint64_t kNewThread = 2;

// This process's part in the recording. The kernel zeroes it in a child, however that was forked.
struct alignas(kLargestPageBytes) Session {
  SampledSet sampled;
  OldBlocks old_blocks;
  SentCodes codes;
  alignas(64) std::atomic<uint64_t> key = kNotConnected;
  wire::SharedMemory* shared = nullptr;
  uint64_t start_time = 0;
  int32_t pid = 0;
  int32_t collector_pid = 0;               // Zero if it is in another namespace.
  std::atomic<uint64_t> stalled_beat = 0;  // One more than the heartbeat at which a wait failed.
  std::atomic<uint64_t> samples_from = 0;  // A time, while a tracer has yet to patch.
  Backlog backlog;
  alignas(64) WaitBudget wait_budget;
  alignas(64) AutoInterval auto_interval;
  std::atomic<wire::Interval> widened_interval{};
  std::atomic<uint64_t> threads_seeded = 0;
  std::atomic<uint64_t> last_time = 0;
  std::atomic<bool> has_definitions = false;
  std::atomic<bool> is_changing = false;
  std::atomic<uint32_t> forks_under_way = 0;
  std::atomic<uint32_t> ring_changes = 0;
  std::atomic<uint32_t> watched_beat = 0;
  std::atomic<uint64_t> watched_time = 0;
  alignas(64) std::atomic<uint64_t> freed_codes = 0;  // These four are for an interpreter.
  std::atomic<uint64_t> unmappings = 0;
  std::atomic<bool> is_hooking_interpreter = false;
  std::atomic<bool> has_hooked_allocator = false;
  ModuleWatch modules;
};

// What a child inherits.
struct InheritedState {
  wire::Config config{.version = 0, .clock = {}};  // All zeros keep this out of the file.
  bool started = false;
  bool configured = false;
  bool has_own_allocator = false;
  bool is_preloaded = false;  // Its hooks are exported.
  bool is_wakeable = false;
  bool was_attached = false;  // The latest recording began while the program ran,
  bool was_running = false;   // and after its start.
  std::atomic<bool> has_late_hooks = false;
  std::atomic<bool> has_interpreter = false;
  std::atomic<bool> bypasses_hooks = false;  // These two are as in wire::Header.
  uint32_t unhooked_slots = 0;
  std::atomic<bool> sandboxed = false;  // A system call of ours might now kill the program.
  uint64_t key = 0;                     // Of the latest session.
  std::atomic<uint64_t> forks = 0;
  const link_map* last_permanent_module = nullptr;
  const link_map* other_allocator = nullptr;  // The library behind malloc, unless it is libc.
  const char* thread_flag = nullptr;          // libc's.
  char flag_if_alone = 0;
  StackBounds executable_code{};
  wire::SharedMemory* shared = nullptr;
  SampledSet::Levels sampled_levels;
  const wire::Client* client = nullptr;
  WriterPool writers;
};

// A call of a pool's function that is under way.
struct PoolCall {
  uintptr_t sp = 0;
  uintptr_t return_address = 0;
  uint8_t pool = 0;
};

struct ThreadState {
  Sampler sampler;
  LargeBlockCredit large_block_credit;
  AutoInterval::Tally tally;
  uint64_t session_key = kNewThread;       // The writers belong to this session.
  std::array<ThreadWriter*, 2> writers{};  // The second is for a signal handler inside a hook.
  uintptr_t recursion_guard_sp = 0;        // Where it called an allocator that may call the hooks.
  uint32_t pool_generation = 0;            // Writers outlive a session, but not a fork.
  bool is_joining = false;
  bool is_announced = false;
  bool has_set_signal_stack = false;
  uint8_t label_depth = 0;
  ThreadWriter* time_writer = nullptr;  // For CPU samples, which can interrupt any other record.
  void* signal_stack = nullptr;         // The last that the agent gave this thread.
  PoolCall pool_call;
};

#pragma GCC visibility push(hidden)
extern constinit Session session;
extern constinit InheritedState inherited;
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadState this_thread;
#pragma GCC visibility pop

inline bool IsRecording() { return session.key.load(std::memory_order_acquire) > kNewThread; }
inline bool MayCallKernel() { return !inherited.sandboxed.load(std::memory_order_relaxed); }

inline bool CameWithProgram(const link_map& map) {
  const link_map* at = inherited.last_permanent_module;
  while (at != nullptr && at != &map) at = at->l_prev;
  return at != nullptr;
}

inline bool IsSingleThreaded() {
  return inherited.thread_flag != nullptr && *inherited.thread_flag == inherited.flag_if_alone;
}

uint64_t ReadMonotonicClock();

// The time for a record, which is also its place in the order of all records.
inline uint64_t Now() {
  if (inherited.config.clock != wire::ClockKind::kCycleCounter) [[unlikely]] {
    return ReadMonotonicClock();
  }
  if (IsSingleThreaded()) return arch::ReadCycleCounter();
  arch::AwaitEarlierInstructions();
  const uint64_t ticks = arch::ReadCycleCounter();
  arch::AwaitTickAfter(ticks);
  return ticks;
}

// This orders nothing, so it need not wait for earlier instructions.
inline uint64_t RoughNow() {
  return inherited.config.clock == wire::ClockKind::kCycleCounter ? arch::ReadCycleCounter()
                                                                  : ReadMonotonicClock();
}

inline uint64_t MicrosecondsSince(uint64_t time) {
  const uint64_t now = RoughNow();
  return now > time ? (now - time) / inherited.config.ticks_per_microsecond : 0;
}

}  // namespace dowse::agent
