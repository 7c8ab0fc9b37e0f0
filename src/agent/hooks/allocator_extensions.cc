// The entry points that only jemalloc, tcmalloc or mimalloc have.
//
// These are not exported, because programs test for them to learn which allocator they have. Where
// a library defines one, the agent rewrites that symbol and the references already bound to it.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "agent/attach/late_hooks.h"
#include "agent/hooks/allocation_paths.h"
#include "agent/hooks/next_allocator.h"
#include "agent/linking/loaded_object.h"
#include "agent/linking/redirects.h"

namespace dowse::agent {
namespace {

enum class Shape : uint8_t {
  kAllocate,
  kAllocateInto,  // As posix_memalign.
  kCopyText,      // As strdup; `size`, if given, bounds the length.
  kReallocate,
  kResize,  // In place, returning the size that the block then has.
  kRelease,
};

constexpr int8_t kNone = -1;

// `size` and `count` say which arguments hold them. A block to release or resize comes first.
struct EntryPoint {
  const char* name;
  Shape shape;
  int8_t size = kNone;
  int8_t count = kNone;
};

constexpr auto kEntryPoints = std::to_array<EntryPoint>({
    {"mallocx", Shape::kAllocate, 0},
    {"rallocx", Shape::kReallocate, 1},
    {"xallocx", Shape::kResize, 1},
    {"dallocx", Shape::kRelease},
    {"sdallocx", Shape::kRelease},
    {"free_sized", Shape::kRelease},
    {"free_aligned_sized", Shape::kRelease},
    {"cfree", Shape::kRelease},
    {"reallocf", Shape::kReallocate, 1},
    {"strdup", Shape::kCopyText},
    {"strndup", Shape::kCopyText, 1},
    {"tc_malloc", Shape::kAllocate, 0},
    {"tc_malloc_skip_new_handler", Shape::kAllocate, 0},
    {"tc_new", Shape::kAllocate, 0},
    {"tc_newarray", Shape::kAllocate, 0},
    {"tc_valloc", Shape::kAllocate, 0},
    {"tc_pvalloc", Shape::kAllocate, 0},
    {"tc_memalign", Shape::kAllocate, 1},
    {"tc_calloc", Shape::kAllocate, 1, 0},
    {"tc_posix_memalign", Shape::kAllocateInto, 2},
    {"tc_realloc", Shape::kReallocate, 1},
    {"tc_free", Shape::kRelease},
    {"tc_free_sized", Shape::kRelease},
    {"tc_cfree", Shape::kRelease},
    {"tc_delete", Shape::kRelease},
    {"tc_deletearray", Shape::kRelease},
    {"mi_malloc", Shape::kAllocate, 0},
    {"mi_zalloc", Shape::kAllocate, 0},
    {"mi_malloc_small", Shape::kAllocate, 0},
    {"mi_zalloc_small", Shape::kAllocate, 0},
    {"mi_malloc_aligned", Shape::kAllocate, 0},
    {"mi_zalloc_aligned", Shape::kAllocate, 0},
    {"mi_new", Shape::kAllocate, 0},
    {"mi_new_nothrow", Shape::kAllocate, 0},
    {"mi_new_aligned", Shape::kAllocate, 0},
    {"mi_new_aligned_nothrow", Shape::kAllocate, 0},
    {"mi_memalign", Shape::kAllocate, 1},
    {"mi_aligned_alloc", Shape::kAllocate, 1},
    {"mi_calloc", Shape::kAllocate, 1, 0},
    {"mi_calloc_aligned", Shape::kAllocate, 1, 0},
    {"mi_mallocn", Shape::kAllocate, 1, 0},
    {"mi_new_n", Shape::kAllocate, 1, 0},
    {"mi_posix_memalign", Shape::kAllocateInto, 2},
    {"mi_strdup", Shape::kCopyText},
    {"mi_strndup", Shape::kCopyText, 1},
    {"mi_realloc", Shape::kReallocate, 1},
    {"mi_rezalloc", Shape::kReallocate, 1},
    {"mi_realloc_aligned", Shape::kReallocate, 1},
    {"mi_expand", Shape::kReallocate, 1},
    {"mi_reallocn", Shape::kReallocate, 2, 1},
    {"mi_recalloc", Shape::kReallocate, 2, 1},
    {"mi_free", Shape::kRelease},
    {"mi_free_size", Shape::kRelease},
    {"mi_free_aligned", Shape::kRelease},
    {"mi_free_size_aligned", Shape::kRelease},
});

// A library that has none of these is not an allocator.
constexpr std::array<const char*, 3> kAllocatorMarks = {"mallocx", "tc_malloc", "mi_malloc"};

constinit std::array<void*, kEntryPoints.size()> originals{};

using Arguments = std::array<uintptr_t, 4>;

size_t RequestedBytes(const EntryPoint& entry, const Arguments& arguments) {
  const size_t size = entry.size == kNone ? SIZE_MAX : arguments[entry.size];
  if (entry.shape == Shape::kCopyText) {
    const auto* text = reinterpret_cast<const char*>(arguments[0]);
    return text == nullptr ? 0 : strnlen(text, std::min<size_t>(size, PTRDIFF_MAX)) + 1;
  }
  return entry.count == kNone ? size : ArrayBytes(arguments[entry.count], size);
}

[[gnu::noinline]] uintptr_t Intercept(const Arguments& arguments, size_t index) {
  ForgetStaleCountdown();
  const EntryPoint& entry = kEntryPoints[index];
  const size_t bytes = RequestedBytes(entry, arguments);
  void* const first = reinterpret_cast<void*>(arguments[0]);
  uintptr_t result = 0;
  const auto call = [&](auto... /*already known*/) -> void* {
    result = CallWithRecursionGuard(arguments[0], arguments[1], arguments[2], arguments[3],
                                    originals[index]);
    if (entry.shape == Shape::kResize) return result >= bytes ? first : nullptr;
    if (entry.shape != Shape::kAllocateInto) return reinterpret_cast<void*>(result);
    return static_cast<int>(result) == 0 ? *static_cast<void**>(first) : nullptr;
  };
  if (entry.shape == Shape::kRelease) {
    Release(first, [&](void* /*block*/) { call(); });
  } else if (entry.shape == Shape::kReallocate || entry.shape == Shape::kResize) {
    Reallocate(first, bytes, call);
  } else {
    Allocate(bytes, call);
  }
  return result;
}

template <size_t Index>
uintptr_t Hook(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth) {
  return Intercept({first, second, third, fourth}, Index);
}

constexpr auto kHooks = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array{&Hook<Index>...};
}
(std::make_index_sequence<kEntryPoints.size()>());

}  // namespace

void HookAllocatorExtensions(bool frees) {
  // An executable calls its own allocator directly.
  for (const link_map* map = ExecutableMap().l_next; map != nullptr; map = map->l_next) {
    const LoadedObject object(*map);
    const bool is_allocator = std::ranges::any_of(
        kAllocatorMarks, [&](const char* name) { return object.FindFunction(name); });
    for (size_t index = 0; is_allocator && index < kEntryPoints.size(); ++index) {
      const EntryPoint& entry = kEntryPoints[index];
      const Elf64_Sym* symbol = object.FindFunction(entry.name);
      if (symbol == nullptr || (entry.shape >= Shape::kReallocate) != frees) continue;
      if (originals[index] == nullptr) originals[index] = object.AddressOf(*symbol);
      Redirect(*map, entry.name, reinterpret_cast<void*>(kHooks[index]));
    }
    if (map == inherited.last_permanent_module) break;
  }
}

}  // namespace dowse::agent
