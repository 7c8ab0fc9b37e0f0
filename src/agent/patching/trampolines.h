// The trampolines of patched allocators. They are never unmapped, since a thread may rest in one
// for any length of time.
#pragma once

#include <link.h>

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "wire/patches.h"

namespace dowse::agent {

struct PatchSet;

// A patched function. Its trampoline jumps to `target`.
struct PatchedSite {
  std::atomic<uintptr_t> target;
  void* original;  // Does what the function did.
  size_t (*usable_size)(void*);
  const PatchSet* set;
  const wire::PatchSite* plan;

  uintptr_t address() const;
  uintptr_t trampoline() const {
    return reinterpret_cast<uintptr_t>(original) - arch::kMovedOffset;
  }
};

// One allocator, at one address.
struct PatchSet {
  PatchSet* next;
  uintptr_t code;
  std::span<PatchedSite> sites;
  std::atomic<const link_map*> module;  // Null unless the patches are in place, or about to be.
  wire::PatchPlan plan;                 // Its sites follow.

  // Null if the allocator lacks it. The name is one of wire::kHelperNames.
  void* Helper(std::string_view name) const;
};

inline uintptr_t PatchedSite::address() const { return set->plan.bias + plan->address; }

// The set from an earlier time, or a new one. Null if there is no room near the module.
PatchSet* TrampolinesFor(const wire::PatchPlan& plan);

PatchSet* FirstPatchSet();

// The set whose trampolines hold this address, or null.
const PatchSet* PatchSetAt(const void* address);

// The place in a patched function that a place in its trampoline stands for, and whose unwind rule
// holds there. Any other address is returned as it is.
uintptr_t OutOfTrampoline(uintptr_t address);

// The way into a function that passes its patch by. For any other, the function itself.
void* PastPatch(void* function);

// For a return address.
bool IsInBuiltInAllocator(uintptr_t address);

}  // namespace dowse::agent
