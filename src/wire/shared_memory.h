// The memory that one process shares with the collector: a sparse memfd holding
//
//     Header | patches | rule tables | one RingControl per ring | the rings' bytes
//
// Neither side trusts it. The program may scribble anywhere, so the collector copies before it
// checks, and the agent keeps its own positions and pointers elsewhere.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "wire/interpreter.h"
#include "wire/patches.h"
#include "wire/ring.h"
#include "wire/rule_table.h"

namespace dowse::wire {

inline constexpr uint32_t kMaxRings = 16384;
inline constexpr uint32_t kMinRingBytes = std::max<size_t>(32 << 10, arch::kLargestPageBytes);
inline constexpr uint32_t kMaxRingBytes = 1 << 30;
inline constexpr uint64_t kHeaderMagic = 0x6d68'7365'7377'6f64;

// Why an agent stopped recording of its own accord.
enum class GaveUp : uint32_t { kNo, kRingFull, kClockDenied };

// A collector can wait on only so many futexes. Where it is deaf, connecting to it wakes it.
enum class Doorbell : uint32_t { kAwake, kAsleep, kRung, kDeaf };

// An exit's destructors empty the globals, so what holds the heap must be looked at before them.
enum class HolderSearch : uint32_t { kNotWanted, kWanted, kAwaited, kDone };

struct Header {
  // Written by the collector.
  std::atomic<uint32_t> closed;  // Nobody reads any more.
  std::atomic<uint32_t> rule_level;
  std::atomic<uint32_t> wants_exit_pause;  // An exit is to wait while its memory is looked at.
  std::atomic<uint32_t> may_exit;
  std::atomic<uint64_t> least_interval;     // In bytes. A guardrail raises it.
  std::atomic<HolderSearch> holder_search;  // The agent makes it kAwaited.
  alignas(64) std::atomic<uint32_t> heartbeat;
  std::atomic<Doorbell> doorbell;  // A futex; the agent rings it.

  // Written by the agent.
  alignas(64) std::atomic<uint64_t> magic;
  std::atomic<uint64_t> widest_interval;
  std::atomic<uint64_t> first_sampled_time;  // Every allocation before it was recorded.
  std::atomic<uint64_t> dropped_without_ring;
  std::atomic<uint64_t> exit_time;  // Zero unless a hook saw the process exit.
  std::atomic<uint32_t> exit_code;  // Over 255 if the hook was not told.
  std::atomic<uint32_t> rings_used;
  std::atomic<GaveUp> gave_up;
  std::atomic<uint32_t> unreached_children;
  std::atomic<uint16_t> bypasses_hooks;       // Some library calls the allocator directly.
  std::atomic<uint16_t> sandboxed;            // The agent cannot ring the doorbell.
  std::atomic<uint32_t> timer_error;          // Why some thread has no CPU timer, as an errno.
  std::atomic<uint64_t> first_cpu_ns;         // The process's CPU clock as this image began,
  std::atomic<uint64_t> last_cpu_ns;          // and as it last tried to exit or exec.
  std::atomic<uint64_t> exiting_thread;       // Its thread pointer, once it is paused at its exit.
  std::atomic<uint64_t> exit_function;        // In libc.
  std::atomic<uint32_t> exit_waits;           // A futex.
  std::atomic<uint16_t> has_other_allocator;  // Than glibc's.
  std::atomic<uint16_t> samples_old_frees;
  std::atomic<uint32_t> unhooked_slots;    // Pointers to the allocator that could not be changed.
  std::atomic<uint32_t> outran_collector;  // It has sampled less than asked, so as not to wait.
  alignas(64) InterpreterFacts interpreter;
  std::atomic<uint32_t> allocator_count;  // In PatchExchange.
};
static_assert(sizeof(Header) == 320);

struct SharedMemory {
  Header header;
  PatchExchange patches;
  alignas(arch::kLargestPageBytes) RuleTables rules;
  alignas(arch::kLargestPageBytes) std::array<RingControl, kMaxRings> rings;
};
static_assert(sizeof(SharedMemory) % arch::kLargestPageBytes == 0);

constexpr uint64_t RingOffset(uint32_t index, uint32_t ring_bytes) {
  return sizeof(SharedMemory) + uint64_t{index} * ring_bytes;
}

constexpr uint32_t RingsIn(uint64_t file_bytes, uint32_t ring_bytes) {
  if (file_bytes < sizeof(SharedMemory)) return 0;
  return std::min<uint64_t>((file_bytes - sizeof(SharedMemory)) / ring_bytes, kMaxRings);
}

}  // namespace dowse::wire
