#include "agent/hooks/mimalloc.h"

#include <array>
#include <atomic>
#include <bit>

#include "agent/hooks/allocation_paths.h"
#include "agent/lifecycle.h"
#include "agent/linking/loaded_object.h"
#include "agent/patching/trampolines.h"

namespace dowse::agent {
namespace {

// Each is an alignment plus an offset below it, so its highest bit parts the two. Zero ends them.
constinit std::array<std::atomic<size_t>, 64> offset_alignments{};
constinit std::atomic<bool> has_more_alignments = false;

uintptr_t AlignUp(uintptr_t address, size_t alignment) {
  return (address + alignment - 1) & ~(alignment - 1);
}

// The program was given an address inside the block if it asked for an alignment. Nothing says
// which, so each that it could have been is freed too.
bool ReleaseVisited(void* /*heap*/, void* /*area*/, void* block, size_t bytes, void* /*unused*/) {
  if (block == nullptr) return true;  // Each area comes before its blocks.
  Release(block, [](void* /*block*/) {});
  const auto start = reinterpret_cast<uintptr_t>(block);
  const auto free_inside = [=](uintptr_t address) {
    const auto* inner = reinterpret_cast<const void*>(address);
    if (address != start && address - start < bytes && session.sampled.MayHold(inner))
      RecordFree(inner);
  };
  for (uintptr_t at = start; at - start < bytes; at += at & -at) free_inside(at);
  for (const size_t both : offset_alignments) {
    if (both == 0) break;
    const size_t offset = both - std::bit_floor(both);
    free_inside(AlignUp(start + offset, std::bit_floor(both)) - offset);
  }
  return true;
}

}  // namespace

template <typename Function>
Function* Mimalloc::Find(const char* name) const {
  if (const PatchSet* set = PatchSetAt(function_))
    return reinterpret_cast<Function*>(set->Helper(name));
  const link_map* library = ModuleAt(reinterpret_cast<uintptr_t>(function_));
  if (library == nullptr) return nullptr;
  const LoadedObject object(*library);
  const Elf64_Sym* symbol = object.FindFunction(name);
  return symbol != nullptr ? reinterpret_cast<Function*>(object.AddressOf(*symbol)) : nullptr;
}

bool Mimalloc::Owns(const void* block) const {
  const auto is_in_heap = Find<bool(const void*)>("mi_is_in_heap_region");
  return is_in_heap == nullptr || is_in_heap(block);
}

size_t Mimalloc::UsableBytes(const void* block) const {
  const auto usable_size = Find<size_t(const void*)>("mi_usable_size");
  return usable_size != nullptr ? usable_size(block) : 0;
}

void Mimalloc::ReleaseHeap(void* heap) const {
  if (heap == nullptr || !IsRecording()) return;
  const auto visit =
      Find<bool(void*, bool, decltype(&ReleaseVisited), void*)>("mi_heap_visit_blocks");
  if (visit != nullptr) visit(heap, true, ReleaseVisited, nullptr);
  if (visit == nullptr || has_more_alignments) NoteBypass();
}

void Mimalloc::ReleaseHeapsOf(void* subprocess) const {
  const auto main_subprocess = Find<void*()>("mi_subproc_main");
  const auto visit = Find<bool(void*, bool (*)(void*, const Mimalloc*), const Mimalloc*)>(
      "mi_subproc_visit_heaps");
  if (main_subprocess == nullptr || visit == nullptr) return NoteBypass();
  if (subprocess == nullptr || subprocess == main_subprocess()) return;
  const auto release = [](void* heap, const Mimalloc* self) {
    self->ReleaseHeap(heap);
    return true;
  };
  visit(subprocess, release, this);
}

void NoteAlignment(size_t alignment, size_t offset) {
  if (!std::has_single_bit(alignment) || offset % alignment == 0) return;
  const size_t both = alignment + offset % alignment;
  for (std::atomic<size_t>& slot : offset_alignments) {
    size_t held = slot.load(std::memory_order_relaxed);
    if ((held == 0 && slot.compare_exchange_strong(held, both)) || held == both) return;
  }
  has_more_alignments = true;
}

}  // namespace dowse::agent
