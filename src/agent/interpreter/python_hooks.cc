#include "agent/interpreter/python_hooks.h"

#include "agent/attach/late_hooks.h"
#include "agent/hooks/allocation_paths.h"
#include "agent/hooks/old_block_watch.h"
#include "agent/interpreter/python_runtime.h"

namespace dowse::agent {
namespace {

constexpr size_t kLargestSizeClass = 512;

// The hook accounts for the block, so a call of malloc from within must not.
template <typename Call>
[[gnu::always_inline]] inline void* WithoutSamples(Call call) {
  const uint64_t countdown = this_thread.sampler.Mute();
  void* block = call();
  this_thread.sampler.Resume(countdown);
  return block;
}

// By the header of its pool. Zero for a block that is in none.
size_t SizeClassOf(uintptr_t block) {
  constexpr size_t kHeaderBytes = 48;
  constexpr size_t kSizeIndex = 36;
  constexpr size_t kLastOffset = 44;
  for (const size_t pool_bytes : {size_t{4} << 10U, size_t{16} << 10U}) {
    const uintptr_t pool = block & ~(pool_bytes - 1);
    if (block - pool >= kSmallestPageBytes && !(MayCallKernel() && IsReadable(pool))) break;
    const size_t bytes = (size_t{Load<uint32_t>(pool + kSizeIndex)} + 1) * 16;
    if (bytes <= kLargestSizeClass && Load<uint32_t>(pool + kLastOffset) == pool_bytes - bytes &&
        (block - pool - kHeaderBytes) % bytes == 0)
      return bytes;
  }
  return 0;
}

template <size_t Domain, bool kIsCareful>
class Hooks {
 public:
  static void* Malloc(void* context, size_t size) {
    if (!IsPooled(size)) return domain().next.malloc(context, size);
    if (kIsCareful) ForgetStaleCountdown();
    return Allocate(size, [=](size_t bytes) {
      return Carefully([=] { return domain().next.malloc(context, bytes); });
    });
  }

  static void* Calloc(void* context, size_t count, size_t size) {
    if (!IsPooled(ArrayBytes(count, size))) return domain().next.calloc(context, count, size);
    if (kIsCareful) ForgetStaleCountdown();
    return Allocate(ArrayBytes(count, size), [=](size_t /*bytes*/) {
      return Carefully([=] { return domain().next.calloc(context, count, size); });
    });
  }

  // Whether this one reaches malloc depends on where the old block is.
  static void* Realloc(void* context, void* block, size_t size) {
    if (kIsCareful) ForgetStaleCountdown(), WatchIfOld(block);
    return Reallocate(block, size, [=](void* old, size_t bytes) {
      return Noted(WithoutSamples([=] { return domain().next.realloc(context, old, bytes); }));
    });
  }

  static void Free(void* context, void* block) {
    if (kIsCareful) WatchIfOld(block);
    Release(block, [=](void* freed) { domain().next.free(context, freed); });
  }

  static constexpr PythonAllocator kTable{nullptr, Malloc, Calloc, Realloc, Free};

 private:
  static PythonDomain& domain() { return python_domains[Domain]; }

  // pymalloc leaves empty blocks to malloc too.
  static bool IsPooled(size_t bytes) { return bytes - 1 < domain().most_pooled_bytes; }

  template <typename Call>
  [[gnu::always_inline]] static void* Carefully(Call call) {
    return kIsCareful ? Noted(WithoutSamples(call)) : call();
  }

  static void* Noted(void* block) {
    if (kIsCareful) session.old_blocks.NoteNew(block, kLargestSizeClass / 2);
    return block;
  }

  [[gnu::always_inline]] static void WatchIfOld(void* block) {
    if (block != nullptr && session.old_blocks.MayBeOld(block, kLargestSizeClass) &&
        domain().kind == PythonDomain::Kind::kPymalloc) [[unlikely]] {
      RecordIfOld(block, SizeClassOf(reinterpret_cast<uintptr_t>(block)));
    }
  }
};

}  // namespace

constinit std::array<PythonDomain, 2> python_domains{};

PythonAllocator PythonHooks(size_t domain, bool is_careful) {
  if (domain == 0) return is_careful ? Hooks<0, true>::kTable : Hooks<0, false>::kTable;
  return is_careful ? Hooks<1, true>::kTable : Hooks<1, false>::kTable;
}

}  // namespace dowse::agent
