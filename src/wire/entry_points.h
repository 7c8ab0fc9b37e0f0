// What each function of an allocator does to the heap, and which of its arguments say so.
//
// tests/end_to_end/test_allocators.py holds these lists to what the allocators export.
#pragma once

#include <array>
#include <cstdint>

namespace dowse::wire {

enum class Shape : uint8_t {
  kMalloc,  // As kAllocate, and the block's contents are undefined.
  kAllocate,
  kAllocatePair,  // Returns the size beside the block.
  kAllocateInto,  // As posix_memalign.
  kText,          // As strdup.
  kPath,          // As realpath, whose buffer is `block`.
  kTextInto,
  kAllocateSomehow,  // Its arguments differ between versions of mimalloc, which is asked the size.
  kBookkeeping,      // What it allocates is the allocator's own.

  // These can free a block.
  kReallocate,
  kReallocateOrFree,
  kReallocateInto,  // As reallocarr.
  kResize,          // In place, returning the size that the block then has.
  kRelease,
  kReleaseIfOwned,
  kDestroyHeap,
  kDestroyHeaps,
};

inline constexpr int8_t kNoArgument = -1;

struct EntryPoint {
  const char* name;
  Shape shape;
  int8_t size = kNoArgument;
  int8_t count = kNoArgument;
  int8_t block = 0;
  bool has_offset = false;  // An alignment and an offset follow the size.

  constexpr bool frees() const { return shape >= Shape::kReallocate; }
};

// For any library that defines malloc.
inline constexpr auto kStandardEntryPoints = std::to_array<EntryPoint>({
    {"malloc", Shape::kMalloc, 0},
    {"calloc", Shape::kAllocate, 1, 0},
    {"memalign", Shape::kAllocate, 1},
    {"aligned_alloc", Shape::kAllocate, 1},
    {"posix_memalign", Shape::kAllocateInto, 2},
    {"valloc", Shape::kAllocate, 0},
    {"pvalloc", Shape::kAllocate, 0},
    {"realloc", Shape::kReallocate, 1},
    {"free", Shape::kRelease},
    {"cfree", Shape::kRelease},
    {"__libc_malloc", Shape::kMalloc, 0},
    {"__libc_calloc", Shape::kAllocate, 1, 0},
    {"__libc_memalign", Shape::kAllocate, 1},
    {"__libc_valloc", Shape::kAllocate, 0},
    {"__libc_pvalloc", Shape::kAllocate, 0},
    {"__libc_realloc", Shape::kReallocate, 1},
    {"__libc_free", Shape::kRelease},
});

// For jemalloc, gperftools and mimalloc. Those that glibc has too call the ones above there.
inline constexpr auto kExtendedEntryPoints = std::to_array<EntryPoint>({
    {"strdup", Shape::kText},
    {"strndup", Shape::kText},
    {"_aligned_malloc", Shape::kAllocateSomehow},
    {"__posix_memalign", Shape::kAllocateInto, 2},
    {"reallocarray", Shape::kReallocate, 2, 1},
    {"reallocarr", Shape::kReallocateInto, 2, 1},
    {"reallocf", Shape::kReallocateOrFree, 1},
    {"free_sized", Shape::kRelease},
    {"free_aligned_sized", Shape::kRelease},
    {"vfree", Shape::kRelease},
    {"__libc_cfree", Shape::kRelease},

    {"mallocx", Shape::kAllocate, 0},
    {"rallocx", Shape::kReallocate, 1},
    {"xallocx", Shape::kResize, 1},
    {"dallocx", Shape::kRelease},
    {"sdallocx", Shape::kRelease},
    {"malloc_with_usize", Shape::kMalloc, 0},  // These four are in redis's copy.
    {"calloc_with_usize", Shape::kAllocate, 1, 0},
    {"realloc_with_usize", Shape::kReallocate, 1},
    {"free_with_usize", Shape::kRelease},

    {"tc_malloc", Shape::kAllocate, 0},
    {"tc_malloc_skip_new_handler", Shape::kAllocate, 0},
    {"tc_valloc", Shape::kAllocate, 0},
    {"tc_pvalloc", Shape::kAllocate, 0},
    {"tc_new", Shape::kAllocate, 0},
    {"tc_new_nothrow", Shape::kAllocate, 0},
    {"tc_new_aligned", Shape::kAllocate, 0},
    {"tc_new_aligned_nothrow", Shape::kAllocate, 0},
    {"tc_newarray", Shape::kAllocate, 0},
    {"tc_newarray_nothrow", Shape::kAllocate, 0},
    {"tc_newarray_aligned", Shape::kAllocate, 0},
    {"tc_newarray_aligned_nothrow", Shape::kAllocate, 0},
    {"tc_memalign", Shape::kAllocate, 1},
    {"tc_calloc", Shape::kAllocate, 1, 0},
    {"tc_posix_memalign", Shape::kAllocateInto, 2},
    {"tc_realloc", Shape::kReallocate, 1},
    {"tc_free", Shape::kRelease},
    {"tc_free_sized", Shape::kRelease},
    {"tc_free_aligned_sized", Shape::kRelease},
    {"tc_cfree", Shape::kRelease},
    {"tc_delete", Shape::kRelease},
    {"tc_delete_nothrow", Shape::kRelease},
    {"tc_delete_sized", Shape::kRelease},
    {"tc_delete_aligned", Shape::kRelease},
    {"tc_delete_aligned_nothrow", Shape::kRelease},
    {"tc_delete_sized_aligned", Shape::kRelease},
    {"tc_deletearray", Shape::kRelease},
    {"tc_deletearray_nothrow", Shape::kRelease},
    {"tc_deletearray_sized", Shape::kRelease},
    {"tc_deletearray_aligned", Shape::kRelease},
    {"tc_deletearray_aligned_nothrow", Shape::kRelease},
    {"tc_deletearray_sized_aligned", Shape::kRelease},

    {"mi_malloc", Shape::kAllocate, 0},
    {"mi_zalloc", Shape::kAllocate, 0},
    {"mi_malloc_small", Shape::kAllocate, 0},
    {"mi_zalloc_small", Shape::kAllocate, 0},
    {"mi_malloc_aligned", Shape::kAllocate, 0},
    {"mi_zalloc_aligned", Shape::kAllocate, 0},
    {"mi_umalloc", Shape::kAllocate, 0},
    {"mi_umalloc_small", Shape::kAllocate, 0},
    {"mi_uzalloc_small", Shape::kAllocate, 0},
    {"mi_umalloc_aligned", Shape::kAllocate, 0},
    {"mi_uzalloc_aligned", Shape::kAllocate, 0},
    {"mi_valloc", Shape::kAllocate, 0},
    {"mi_pvalloc", Shape::kAllocate, 0},
    {"mi_new", Shape::kAllocate, 0},
    {"mi_new_nothrow", Shape::kAllocate, 0},
    {"mi_new_aligned", Shape::kAllocate, 0},
    {"mi_new_aligned_nothrow", Shape::kAllocate, 0},
    {"mi_malloc_aligned_at", Shape::kAllocate, 0, kNoArgument, 0, true},
    {"mi_zalloc_aligned_at", Shape::kAllocate, 0, kNoArgument, 0, true},
    {"mi_memalign", Shape::kAllocate, 1},
    {"mi_aligned_alloc", Shape::kAllocate, 1},
    {"mi_calloc", Shape::kAllocate, 1, 0},
    {"mi_ucalloc", Shape::kAllocate, 1, 0},
    {"mi_calloc_aligned", Shape::kAllocate, 1, 0},
    {"mi_mallocn", Shape::kAllocate, 1, 0},
    {"mi_new_n", Shape::kAllocate, 1, 0},
    {"mi_calloc_aligned_at", Shape::kAllocate, 1, 0, 0, true},
    {"mi_posix_memalign", Shape::kAllocateInto, 2},
    {"mi_strdup", Shape::kText},
    {"mi_strndup", Shape::kText},
    {"mi_mbsdup", Shape::kText},
    {"mi_realpath", Shape::kPath, kNoArgument, kNoArgument, 1},
    {"mi_dupenv_s", Shape::kTextInto},
    {"mi_wcsdup", Shape::kAllocateSomehow},
    {"mi_realloc", Shape::kReallocate, 1},
    {"mi_urealloc", Shape::kReallocate, 1},
    {"mi_rezalloc", Shape::kReallocate, 1},
    {"mi_realloc_aligned", Shape::kReallocate, 1},
    {"mi_rezalloc_aligned", Shape::kReallocate, 1},
    {"mi_new_realloc", Shape::kReallocate, 1},
    {"mi_expand", Shape::kReallocate, 1},
    {"mi__expand", Shape::kReallocate, 1},
    {"mi_realloc_aligned_at", Shape::kReallocate, 1, kNoArgument, 0, true},
    {"mi_rezalloc_aligned_at", Shape::kReallocate, 1, kNoArgument, 0, true},
    {"mi_reallocn", Shape::kReallocate, 2, 1},
    {"mi_reallocarray", Shape::kReallocate, 2, 1},
    {"mi_recalloc", Shape::kReallocate, 2, 1},
    {"mi_recalloc_aligned", Shape::kReallocate, 2, 1},
    {"mi_aligned_recalloc", Shape::kReallocate, 2, 1},
    {"mi_new_reallocn", Shape::kReallocate, 2, 1},
    {"mi_recalloc_aligned_at", Shape::kReallocate, 2, 1, 0, true},
    {"mi_aligned_offset_recalloc", Shape::kReallocate, 2, 1, 0, true},
    {"mi_reallocf", Shape::kReallocateOrFree, 1},
    {"mi_reallocarr", Shape::kReallocateInto, 2, 1},
    {"mi_free", Shape::kRelease},
    {"mi_ufree", Shape::kRelease},
    {"mi_free_size", Shape::kRelease},
    {"mi_free_aligned", Shape::kRelease},
    {"mi_free_size_aligned", Shape::kRelease},
    {"mi_free_small", Shape::kRelease},
    {"mi_free_small_nonnull", Shape::kRelease},
    {"mi_free_small_local", Shape::kRelease},
    {"mi_free_small_local_nonnull", Shape::kRelease},
    {"mi_cfree", Shape::kReleaseIfOwned},

    {"mi_heap_new", Shape::kBookkeeping},
    {"mi_heap_new_ex", Shape::kBookkeeping},
    {"mi_heap_new_in_arena", Shape::kBookkeeping},
    {"mi_heap_theap", Shape::kBookkeeping},
    {"mi_subproc_new", Shape::kBookkeeping},
    {"mi_heap_malloc", Shape::kAllocate, 1},
    {"mi_heap_zalloc", Shape::kAllocate, 1},
    {"mi_heap_malloc_small", Shape::kAllocate, 1},
    {"mi_heap_zalloc_small", Shape::kAllocate, 1},
    {"mi_heap_malloc_aligned", Shape::kAllocate, 1},
    {"mi_heap_zalloc_aligned", Shape::kAllocate, 1},
    {"mi_heap_alloc_new", Shape::kAllocate, 1},
    {"mi_heap_malloc_aligned_at", Shape::kAllocate, 1, kNoArgument, 0, true},
    {"mi_heap_zalloc_aligned_at", Shape::kAllocate, 1, kNoArgument, 0, true},
    {"mi_heap_calloc", Shape::kAllocate, 2, 1},
    {"mi_heap_calloc_aligned", Shape::kAllocate, 2, 1},
    {"mi_heap_mallocn", Shape::kAllocate, 2, 1},
    {"mi_heap_alloc_new_n", Shape::kAllocate, 2, 1},
    {"mi_heap_calloc_aligned_at", Shape::kAllocate, 2, 1, 0, true},
    {"mi_heap_strdup", Shape::kText},
    {"mi_heap_strndup", Shape::kText},
    {"mi_heap_realpath", Shape::kPath, kNoArgument, kNoArgument, 2},
    {"mi_heap_realloc", Shape::kReallocate, 2, kNoArgument, 1},
    {"mi_heap_rezalloc", Shape::kReallocate, 2, kNoArgument, 1},
    {"mi_heap_realloc_aligned", Shape::kReallocate, 2, kNoArgument, 1},
    {"mi_heap_rezalloc_aligned", Shape::kReallocate, 2, kNoArgument, 1},
    {"mi_heap_realloc_aligned_at", Shape::kReallocate, 2, kNoArgument, 1, true},
    {"mi_heap_rezalloc_aligned_at", Shape::kReallocate, 2, kNoArgument, 1, true},
    {"mi_heap_reallocn", Shape::kReallocate, 3, 2, 1},
    {"mi_heap_recalloc", Shape::kReallocate, 3, 2, 1},
    {"mi_heap_recalloc_aligned", Shape::kReallocate, 3, 2, 1},
    {"mi_heap_recalloc_aligned_at", Shape::kReallocate, 3, 2, 1, true},
    {"mi_heap_reallocf", Shape::kReallocateOrFree, 2, kNoArgument, 1},
    {"mi_heap_destroy", Shape::kDestroyHeap},
    {"mi_subproc_destroy", Shape::kDestroyHeaps},
    {"mi_theap_malloc", Shape::kAllocate, 1},
    {"mi_theap_zalloc", Shape::kAllocate, 1},
    {"mi_theap_malloc_small", Shape::kAllocate, 1},
    {"mi_theap_zalloc_small", Shape::kAllocate, 1},
    {"mi_theap_malloc_aligned", Shape::kAllocate, 1},
    {"mi_theap_zalloc_aligned", Shape::kAllocate, 1},
    {"mi_theap_alloc_new", Shape::kAllocate, 1},
    {"mi_theap_alloc_new_nothrow", Shape::kAllocate, 1},
    {"mi_theap_alloc_new_n", Shape::kAllocate, 2, 1},
    {"mi_theap_calloc", Shape::kAllocate, 2, 1},
    {"mi_theap_realloc", Shape::kReallocate, 2, kNoArgument, 1},
    {"mi_theap_rezalloc", Shape::kReallocate, 2, kNoArgument, 1},
});

}  // namespace dowse::wire
