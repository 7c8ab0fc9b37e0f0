// The usual calls of the known allocators have hooks of their own, which are as short as those in
// hooks/malloc.cc. All others share one that keeps every register.
#include "agent/patching/site_hooks.h"

#include "agent/attach/late_hooks.h"
#include "agent/hooks/allocation_paths.h"
#include "agent/hooks/intercept.h"
#include "agent/hooks/next_allocator.h"
#include "agent/hooks/old_block_watch.h"
#include "agent/patching/pools.h"

extern "C" {

[[gnu::visibility("hidden")]] void DowseSavingHook();

[[gnu::used]] void DowseOnSavedCall(const dowse::agent::PatchedSite& site,
                                    dowse::arch::SavedRegisters& registers,
                                    const void* frame_record) {
  const auto hook_frame = dowse::arch::HookFrame::EndingIn(frame_record);
  if (site.set->plan.facts.purpose == dowse::wire::PatchPurpose::kPool)
    return dowse::agent::InterceptPool(site, registers, hook_frame);
  const auto* caller = reinterpret_cast<void*>(dowse::arch::CallerOf(hook_frame).pc);
  dowse::agent::Intercept(site.plan->entry, site.original,
                          dowse::agent::CallArguments(registers.arguments), caller, &registers);
}

}  // extern "C"

DOWSE_DEFINE_SAVING_HOOK(DowseSavingHook, DowseOnSavedCall, DowseCallWithRegisters);

namespace dowse::agent {
namespace {

using wire::Shape;
using Word = uintptr_t;

// Each takes up to four arguments, and the site as its sixth. kIsLate is for after an attach.
template <bool kIsLate>
struct QuickHooks {
  template <bool kHasCount>
  static size_t BytesOf(Word first, Word second) {
    return kHasCount ? ArrayBytes(first, second) : first;
  }

  // The allocator's functions call each other.
  static void* CallGuarded(Word first, Word second, Word third, Word fourth,
                           const PatchedSite& site) {
    return reinterpret_cast<void*>(
        CallWithRecursionGuard(first, second, third, fourth, site.original));
  }

  template <bool kHasCount>
  static void* CallAllocate(Word first, Word second, Word third, Word fourth,
                            const PatchedSite& site) {
    void* block = CallGuarded(first, second, third, fourth, site);
    if (kIsLate) NoteNewBlock(block, BytesOf<kHasCount>(first, second), site);
    return block;
  }

  template <Contents kContents, bool kHasCount>
  [[gnu::noipa]] static void* AllocateSlowly(Word first, Word second, Word third, Word fourth,
                                             Word /*unused*/, const PatchedSite& site) {
    return SampleAndAllocate<kContents>(BytesOf<kHasCount>(first, second), [&](size_t /*bytes*/) {
      return CallAllocate<kHasCount>(first, second, third, fourth, site);
    });
  }

  template <Contents kContents, bool kHasCount>
  static void* Allocate(Word first, Word second, Word third, Word fourth, Word unused,
                        const PatchedSite& site) {
    if (kIsLate) ForgetStaleCountdown();
    if (this_thread.sampler.Skips(BytesOf<kHasCount>(first, second))) [[likely]] {
      return CallAllocate<kHasCount>(first, second, third, fourth, site);
    }
    return AllocateSlowly<kContents, kHasCount>(first, second, third, fourth, unused, site);
  }

  static void* MallocAlone(size_t bytes, Word second, Word third, Word fourth, Word unused,
                           const PatchedSite& site) {
    if (this_thread.sampler.Skips(bytes)) [[likely]] {
      return reinterpret_cast<void* (*)(size_t, Word, Word, Word)>(site.original)(bytes, second,
                                                                                  third, fourth);
    }
    return AllocateSlowly<Contents::kUndefined, false>(bytes, second, third, fourth, unused, site);
  }

  static void* Reallocate(void* old, size_t bytes, Word third, Word fourth, Word /*unused*/,
                          const PatchedSite& site) {
    if (IsAllocatorsOwnCall(__builtin_return_address(0)))
      return CallGuarded(reinterpret_cast<Word>(old), bytes, third, fourth, site);
    if (kIsLate) ForgetStaleCountdown(), WatchFree(site.usable_size, old);
    return agent::Reallocate(old, bytes, [&](void* /*old*/, size_t /*bytes*/) {
      void* block = CallGuarded(reinterpret_cast<Word>(old), bytes, third, fourth, site);
      if (kIsLate) NoteNewBlock(block, bytes, site);
      return block;
    });
  }

  // If one of these calls another, the second free matches no block.
  [[gnu::noipa]] static void ReleaseSlowly(void* block, Word second, Word third, Word fourth,
                                           Word /*unused*/, const PatchedSite& site) {
    if (kIsLate) WatchFree(site.usable_size, block);
    if (session.sampled.MayHold(block)) RecordFree(block);
    reinterpret_cast<void (*)(void*, Word, Word, Word)>(site.original)(block, second, third,
                                                                       fourth);
  }

  static void Release(void* block, Word second, Word third, Word fourth, Word unused,
                      const PatchedSite& site) {
    if (kIsLate || session.sampled.MayHold(block)) [[unlikely]] {
      return ReleaseSlowly(block, second, third, fourth, unused, site);
    }
    reinterpret_cast<void (*)(void*, Word, Word, Word)>(site.original)(block, second, third,
                                                                       fourth);
  }

  // Its usable size may be as large as an alignment that it was asked for.
  static void NoteNewBlock(void* block, size_t bytes, const PatchedSite& site) {
    if (site.plan->entry.shape == Shape::kMalloc && session.old_blocks.is_on())
      return session.old_blocks.NoteNew(block, bytes);
    WatchAllocation(site.usable_size, block);
  }

  // Zero if none of these fits.
  static uintptr_t For(const wire::PatchSite& site) {
    const wire::EntryPoint& entry = site.entry;
    const auto is = [&entry](Shape shape, int8_t size, int8_t count = wire::kNoArgument) {
      return entry.shape == shape && entry.size == size && entry.count == count &&
             entry.block == 0 && !entry.has_offset;
    };
    if (is(Shape::kMalloc, 0) && site.is_alone && !kIsLate)
      return reinterpret_cast<Word>(MallocAlone);
    if (is(Shape::kMalloc, 0)) return reinterpret_cast<Word>(Allocate<Contents::kUndefined, false>);
    if (is(Shape::kAllocate, 0)) return reinterpret_cast<Word>(Allocate<Contents::kDefined, false>);
    if (is(Shape::kAllocate, 1, 0))
      return reinterpret_cast<Word>(Allocate<Contents::kDefined, true>);
    if (is(Shape::kReallocate, 1)) return reinterpret_cast<Word>(Reallocate);
    return is(Shape::kRelease, wire::kNoArgument) ? reinterpret_cast<Word>(Release) : 0;
  }
};

}  // namespace

uintptr_t HookFor(const PatchedSite& site) {
  const uintptr_t quick = inherited.was_attached ? QuickHooks<true>::For(*site.plan)
                                                 : QuickHooks<false>::For(*site.plan);
  return quick != 0 && site.set->plan.follows_abi ? quick : reinterpret_cast<Word>(DowseSavingHook);
}

}  // namespace dowse::agent
