#include "agent/patching/pools.h"

#include <algorithm>
#include <utility>

#include "agent/attach/late_hooks.h"
#include "agent/hooks/allocation_paths.h"
#include "agent/patching/site_hooks.h"
#include "agent/sampling/custom_heaps.h"

namespace dowse::agent {
namespace {

// For memory that may be a stack's.
bool CanRead(uintptr_t address, uintptr_t sp) {
  const ThreadWriter* writer = this_thread.writers[0];
  return address / kSmallestPageBytes == sp / kSmallestPageBytes ||
         (writer != nullptr && writer->walker.own_stack().Contains(address)) || !MayCallKernel() ||
         IsReadable(address);
}

// A pool's functions call each other. An outer call may also have been left by a longjmp or an
// exception, and its return address is then soon overwritten.
bool IsInside(const PoolCall& outer, uint8_t pool, uintptr_t sp) {
  const uintptr_t slot = outer.sp + arch::kReturnAddressOffset;
  return outer.sp > sp && outer.pool == pool && CanRead(slot, sp) &&
         arch::WithoutSignature(Load(slot)) == outer.return_address;
}

void Call(const PatchedSite& site, arch::SavedRegisters& registers, arch::HookFrame hook_frame) {
  const uintptr_t start = arch::CallerOf(hook_frame).sp;
  uintptr_t end = start + arch::kStackArgumentWords * sizeof(uintptr_t);
  if (!CanRead(end - 1, start - 1)) end = WholePages(start);
  DowseCallWithRegisters(registers, site.original, start, (end - start) / sizeof(uintptr_t));
}

}  // namespace

void InterceptPool(const PatchedSite& site, arch::SavedRegisters& registers,
                   arch::HookFrame hook_frame) {
  const FrameRegisters caller = arch::CallerOf(hook_frame);
  const uint8_t pool = site.set->plan.pool;
  if (!IsRecording() || IsInside(this_thread.pool_call, pool, caller.sp))
    return Call(site, registers, hook_frame);

  const wire::EntryPoint& entry = site.plan->entry;
  const uint32_t heap = wire::kFirstPoolHeap + pool;
  const uintptr_t old = entry.frees() ? registers.arguments[entry.block] : 0;
  if (old != 0 && ForgetCustomBlock(heap, old)) RecordCustomFree(heap, old);
  const bool allocates = entry.shape != wire::Shape::kRelease;
  const size_t bytes = allocates ? BytesOf(entry, registers.arguments) : 0;
  ForgetStaleCountdown();
  const auto interval = !allocates || this_thread.sampler.Skips(bytes)
                            ? std::nullopt
                            : TakeSample(bytes, reinterpret_cast<void*>(caller.pc));

  const PoolCall outer = std::exchange(this_thread.pool_call, {caller.sp, caller.pc, pool});
  Call(site, registers, hook_frame);
  this_thread.pool_call = outer.sp > caller.sp ? outer : PoolCall{};
  if (interval && registers.result != 0)
    RecordCustomAllocation(RememberCustomBlock(heap, registers.result, bytes, *interval), caller);
}

}  // namespace dowse::agent
