#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "patching/pool.h"
#include "wire/session.h"

namespace dowse::collector {

// For the program's own heaps. An absent interval leaves the heap out.
struct HeapChoices {
  std::map<std::string, std::optional<uint64_t>> named;
  std::optional<uint64_t> others;
};

// Limits on what dowse itself uses. Zero is no limit.
struct Guardrails {
  uint64_t memory_bytes = 0;
  uint64_t cpu_ns = 0;
  double cpu_share = 0;  // Of one core.
};

struct Options {
  std::optional<uint64_t> interval;  // Automatic if absent; zero records every allocation.
  uint32_t ring_bytes = 1 << 20;
  wire::WhenFull when_full = wire::WhenFull::kAdapt;
  uint64_t seed = 0;  // Zero picks one at random.
  bool ignores_heap = false;
  bool finds_leaks = false;
  bool watches_locks = false;
  std::vector<patching::Pool> pools;
  uint32_t cpu_period_ns = 0;  // Zero takes no such samples. Wall time needs both kinds.
  uint32_t wall_period_ns = 0;
  bool leaf_only = false;
  std::vector<std::string> threads;  // Names or tids whose time is sampled; none means all.
  bool is_attaching = false;         // The processes are not our descendants.
  bool follows_children = true;
  std::optional<uid_t> owner;  // If a daemon records for a user, only their processes may join.

  // As in wire::Config.
  uint32_t longest_wait_us = 0;
  uint32_t widens_below_bytes = 0;
  uint64_t widest_interval = wire::kMaxIntervalBytes;
  std::optional<HeapChoices> heaps;  // With these, `ignores_heap` is about malloc alone.

  std::vector<std::string> unnamed_prefixes;  // Of modules whose functions get no names.
  uint64_t first_dump_ns = UINT64_MAX;
  uint64_t dump_period_ns = 0;
  Guardrails guardrails;
  uint64_t part_ns = 0;  // The age and size at which the next file begins. Zero writes one file.
  uint64_t part_bytes = 0;
};

}  // namespace dowse::collector
