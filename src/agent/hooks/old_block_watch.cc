#include "agent/hooks/old_block_watch.h"

#include <algorithm>
#include <array>

#include "agent/hooks/allocation_paths.h"
#include "agent/hooks/next_allocator.h"
#include "agent/linking/loaded_object.h"
#include "agent/patching/trampolines.h"
#include "agent/stacks/stack_records.h"
#include "agent/transport/backpressure.h"
#include "agent/transport/scoped_writer.h"
#include "arch/registers.h"

namespace dowse::agent {
namespace {

constinit Allocator real{};
constinit StackBounds allocator_code{};
constinit UsableSize next_usable_size = nullptr;

[[gnu::always_inline]] inline void BeforeFree(void* block,
                                              UsableSize usable_size = next_usable_size) {
  if (block == nullptr || !session.old_blocks.is_on()) return;
  if (const size_t bytes = usable_size(block); session.old_blocks.MayChoose(block, bytes))
      [[unlikely]] {
    RecordIfOld(block, bytes);
  }
}

[[gnu::always_inline]] inline void* AfterAllocation(void* block, size_t bytes) {
  session.old_blocks.NoteNew(block, bytes);
  return block;
}

// An aligned block may be as large as its alignment.
constexpr Allocator kWatching{
    .malloc = [](size_t bytes) { return AfterAllocation(real.malloc(bytes), bytes); },
    .free = [](void* block) { BeforeFree(block), real.free(block); },
    .calloc = [](size_t count,
                 size_t size) { return AfterAllocation(real.calloc(count, size), count * size); },
    .realloc =
        [](void* old, size_t bytes) {
          BeforeFree(old);
          return AfterAllocation(real.realloc(old, bytes), bytes);
        },
    .memalign =
        [](size_t alignment, size_t bytes) {
          return AfterAllocation(real.memalign(alignment, bytes), bytes + alignment);
        },
    .aligned_alloc =
        [](size_t alignment, size_t bytes) {
          return AfterAllocation(real.aligned_alloc(alignment, bytes), bytes + alignment);
        },
    .posix_memalign =
        [](void** block, size_t alignment, size_t bytes) {
          const int error = real.posix_memalign(block, alignment, bytes);
          if (error == 0) AfterAllocation(*block, bytes + alignment);
          return error;
        },
    .valloc = [](size_t bytes) { return AfterAllocation(real.valloc(bytes), bytes + PageBytes()); },
    .pvalloc =
        [](size_t bytes) { return AfterAllocation(real.pvalloc(bytes), bytes + PageBytes()); }};

// A wrapper of an allocator may hand out pointers that the one behind it does not know.
bool FindUsableSize() {
  const link_map* allocator = FindNext("free").object;
  const Definition found = FindNext("malloc_usable_size");
  if (allocator == nullptr || found.object != allocator || FindNext("malloc").object != allocator)
    return false;
  const LoadedObject object(*allocator);
  if (const Elf64_Phdr* code = wire::elf::CodeSegment(object.segments()))
    allocator_code = {object.bias() + code->p_vaddr, object.bias() + code->p_vaddr + code->p_memsz};
  next_usable_size = reinterpret_cast<UsableSize>(found.address);
  return true;
}

// Other threads may be reading the table, so each entry is stored whole, and frees come last.
void SetNext(const Allocator& to) {
  const auto set = [&](auto member) {
    __atomic_store_n(&(next.*member), to.*member, __ATOMIC_RELEASE);
  };
  set(&Allocator::malloc), set(&Allocator::calloc), set(&Allocator::memalign);
  set(&Allocator::aligned_alloc), set(&Allocator::posix_memalign), set(&Allocator::valloc);
  set(&Allocator::pvalloc), set(&Allocator::realloc), set(&Allocator::free);
}

}  // namespace

[[gnu::noinline]] void RecordIfOld(void* block, size_t bytes) {
  const auto interval = session.old_blocks.TakeSample(block, bytes);
  if (!interval) return;
  const ScopedWriter scoped;
  ThreadWriter* writer = scoped.get();
  if (writer == nullptr || !WriteSampleStack(*writer, arch::CallerOf(arch::ThisFrame()))) return;
  WriteRecord(*writer, wire::RecordKind::kOldFree,
              wire::OldFreeRecord{
                  .size = wire::SampledSize::Of(std::min(bytes, wire::kMaxBlockBytes), *interval)});
}

void StartOldBlockWatch() {
  if (inherited.config.ignores_heap != 0 || inherited.has_own_allocator || !FindUsableSize())
    return;
  if (next.free != kWatching.free) real = next;
  session.old_blocks.Start(inherited.key);
  SetNext(kWatching);
  session.shared->header.samples_old_frees = 1;
}

void StopOldBlockWatch() {
  session.old_blocks.Stop(Discard);
  if (next.free == kWatching.free) SetNext(real);
}

void WithoutOldBlockWatch(void (*change)()) {
  const bool is_watching = next.free == kWatching.free;
  change();
  if (!is_watching) return;
  real = next;
  SetNext(kWatching);
}

void AddToOldBlockWatch(bool can_tell_sizes, bool owns_malloc) {
  if (!inherited.was_running) return;
  if (can_tell_sizes && owns_malloc && !session.old_blocks.is_on()) {
    session.old_blocks.Start(inherited.key);
    session.shared->header.samples_old_frees = 1;
  }
  if (!can_tell_sizes) session.shared->header.samples_old_frees = 0;
}

UsableSize UsableSizeFor(const void* function) {
  if (!session.old_blocks.is_on()) return nullptr;
  if (allocator_code.Contains(reinterpret_cast<uintptr_t>(function))) return next_usable_size;
  const PatchSet* set = PatchSetAt(function);
  return set != nullptr ? set->sites[0].usable_size : nullptr;
}

void WatchAllocation(UsableSize usable_size, void* block) {
  if (block != nullptr && usable_size != nullptr && session.old_blocks.is_on())
    AfterAllocation(block, usable_size(block));
}

void WatchFree(UsableSize usable_size, void* block) {
  if (usable_size != nullptr) BeforeFree(block, usable_size);
}

}  // namespace dowse::agent
