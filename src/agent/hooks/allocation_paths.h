// The three shapes of an allocator hook. `call` does the real work. When nothing is to be recorded
// each is a test and a jump; the rest lives in a function of its own, so the hook needs no frame.
#pragma once

#include <cstddef>
#include <span>

#include "agent/sampling/heap_records.h"
#include "agent/sampling/sample_decision.h"
#include "agent/state.h"
#include "wire/entry_points.h"

namespace dowse::agent {

enum class Contents : uint8_t { kDefined, kUndefined };

// For a function that a hook has jumped to.
template <Contents kContents, typename Call>
[[gnu::always_inline]] inline void* SampleAndAllocate(size_t bytes, Call call) {
  const auto interval = TakeSample(bytes, __builtin_return_address(0));
  void* block = call(bytes);
  if (interval && block != nullptr) {
    if (kContents == Contents::kUndefined && inherited.config.finds_leaks != 0)
      ClearStalePointers(block, bytes);
    RecordAllocation(block, bytes, *interval, arch::ThisFrame());
    arch::KeepThisFrame();
  }
  return block;
}

template <Contents kContents, typename Call>
[[gnu::noinline]] void* AllocateSlowly(size_t bytes, Call call) {
  return SampleAndAllocate<kContents>(bytes, call);
}

template <Contents kContents = Contents::kDefined, typename Call>
[[gnu::always_inline]] inline void* Allocate(size_t bytes, Call call) {
  if (this_thread.sampler.Skips(bytes)) [[likely]] {
    return call(bytes);
  }
  return AllocateSlowly<kContents>(bytes, call);
}

template <typename Call>
[[gnu::noinline]] void ReleaseSlowly(void* block, Call call) {
  RecordFree(block);
  call(block);
}

template <typename Call>
[[gnu::always_inline]] inline void Release(void* block, Call call) {
  if (session.sampled.MayHold(block)) [[unlikely]] {
    return ReleaseSlowly(block, call);
  }
  call(block);
}

template <typename Call>
[[gnu::noinline]] void* ReallocateSlowly(void* old, size_t bytes, Call call) {
  const auto interval = this_thread.sampler.Skips(bytes)
                            ? std::nullopt
                            : TakeSample(bytes, __builtin_return_address(0));
  // Another thread may be given the old address before the call returns, so its free goes first.
  const bool was_sampled =
      RecordFree(old, bytes != 0 ? wire::RecordKind::kFreeBeforeRealloc : wire::RecordKind::kFree);
  void* block = call(old, bytes);
  if (block == nullptr) {
    if (was_sampled && bytes != 0) RecordFailedRealloc(old);
  } else if (interval) {
    RecordAllocation(block, bytes, *interval, arch::ThisFrame());
    arch::KeepThisFrame();
  }
  return block;
}

template <typename Call>
[[gnu::always_inline]] inline void* Reallocate(void* old, size_t bytes, Call call) {
  if (!session.sampled.MayHold(old) && this_thread.sampler.Skips(bytes)) [[likely]] {
    return call(old, bytes);
  }
  return ReallocateSlowly(old, bytes, call);
}

// An overflow becomes a size that no allocator grants.
inline size_t ArrayBytes(size_t count, size_t size) {
  size_t bytes = 0;
  return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

inline size_t BytesOf(const wire::EntryPoint& entry, std::span<const uintptr_t> arguments) {
  const size_t size = arguments[entry.size];
  return entry.count == wire::kNoArgument ? size : ArrayBytes(arguments[entry.count], size);
}

}  // namespace dowse::agent
