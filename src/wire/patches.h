// How an allocator that no symbol leads through is hooked: by a jump at each of its entry points.
//
// dowse reads the module's file and makes a PatchPlan. A starting program, or one that loads a
// library, asks for it by a record. An attach brings the plans along. The agent then builds the
// trampolines. It writes the jumps too if no thread can be in their way, and otherwise lists them
// for a tracer, which stops all threads first.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "arch/trampoline.h"
#include "wire/entry_points.h"

namespace dowse::wire {

inline constexpr size_t kMaxPools = 8;
inline constexpr size_t kMaxPatchSites = 256;
inline constexpr size_t kMaxCodeRanges = 128;
inline constexpr size_t kMaxPatchedAllocators = 32;  // In one process.

enum class PatchState : uint8_t {
  kRefused,  // By the plan.
  kHooked,
  kWaiting,  // For a tracer.
  kNoRoom,
  kProtected,
  kChanged,  // Its code is not as in the file.
};

enum class PatchPurpose : uint8_t {
  kBuiltIn,
  kPool,
  kEscapes,  // A shared library, for the calls that reach it round the hooks.
};

// The agent passes these on to the collector, and to its children.
struct AllocatorFacts {
  PatchState state;
  PatchPurpose purpose;
  uint8_t is_in_executable;
  uint8_t owns_malloc;
  std::array<char, 65> name;
  std::array<char, 64> module;
  std::array<char, 251> problem;  // Why it is refused, or what the hooks may miss.
};

// Functions of the allocator's that the agent calls.
inline constexpr auto kHelperNames = std::to_array<std::string_view>(
    {"malloc_usable_size", "mi_usable_size", "mi_is_in_heap_region", "mi_heap_visit_blocks",
     "mi_subproc_main", "mi_subproc_visit_heaps"});

// Here and below, addresses are those in the file.
struct PatchSite {
  uint64_t function;
  uint64_t address;  // Of the jump, which follows a landing pad.
  EntryPoint entry;  // Without its name.
  arch::MovedCode moved;
  bool is_alone;  // It leads to no other entry point.
};

struct CodeRange {
  uint64_t start;
  uint64_t end;
};

// Followed by its sites, with those that can free a block first.
struct PatchPlan {
  uint64_t key;  // Equal only for equal plans.
  uint64_t bias;
  uint32_t site_count;
  uint8_t pool;            // Its place among the recording's pools.
  bool follows_abi;        // Its callers assume no more than the calling convention says.
  bool is_only_if_needed;  // The agent uses it if it cannot change some pointer to the allocator.
  AllocatorFacts facts;
  std::array<uint64_t, kHelperNames.size()> helpers;
  uint64_t range_count;
  std::array<CodeRange, kMaxCodeRanges> ranges;  // All of the allocator's code, in order.

  std::span<const PatchSite> sites() const {
    return {reinterpret_cast<const PatchSite*>(this + 1), site_count};
  }
  size_t bytes() const { return sizeof *this + sites().size_bytes(); }
};

struct PatchPlans {
  uint64_t pending;  // The agent's answer to an attach: where its PendingPatches are, if anywhere.
  uint64_t used_bytes;
  std::array<std::byte, 64 << 10> plans;

  size_t bytes() const { return offsetof(PatchPlans, plans) + used_bytes; }

  template <typename Visit>
  void ForEach(Visit visit) const {
    for (size_t at = 0; at < used_bytes;) {
      const auto& plan = reinterpret_cast<const PatchPlan&>(plans[at]);
      visit(plan);
      at += plan.bytes();
    }
  }
};

// In the shared memory.
struct PatchExchange {
  std::atomic<uint32_t> answered;  // The ticket of the request that `answer` is for.
  std::atomic<uint32_t> agent_waits;
  std::array<AllocatorFacts, kMaxPatchedAllocators> allocators;
  PatchPlans answer;
};

// What a tracer is to do while all threads are stopped. It may be killed after any step.
struct PendingPatches {
  struct Move {
    uint64_t from;  // An instruction inside a jump,
    uint64_t to;    // and its copy.
  };
  struct Store {
    uint64_t address;
    uint64_t value;
    uint64_t before;
    uint32_t bytes;
    bool is_checked;  // Nothing is done unless `before` is still there.
  };

  struct Head {
    uint64_t secret;  // The recording's.
    uint64_t gate;    // The address of a word to clear afterwards, whatever the outcome.
    uint32_t move_count;
    uint32_t store_count;
  };

  Head head;
  std::array<Move, 4096> moves;
  std::array<Store, 2048> stores;
};

// A module that has no such export, and lacks either thread-local storage or an import of madvise,
// holds none of the allocators that dowse knows. That spares most programs the question.
inline constexpr auto kAllocatorMarks = std::to_array<const char*>(
    {"mallocx", "je_malloc", "_rjem_malloc", "duckdb_je_malloc", "tc_malloc", "mi_malloc"});

// The agent hooks these by their symbols.
inline bool IsAllocatorLibrary(std::string_view name) {
  return name.starts_with("libjemalloc") || name.starts_with("libtcmalloc") ||
         name.starts_with("libmimalloc");
}

}  // namespace dowse::wire
