// A vector for millions of elements that are read in no order. Huge pages spare it most of its
// page faults and TLB misses.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace dowse {

template <typename T>
struct HugePageAllocator {
  using value_type = T;

  T* allocate(size_t count) {
    constexpr uintptr_t kHugePage = 2 << 20;
    T* elements = std::allocator<T>().allocate(count);
    const uintptr_t start = (reinterpret_cast<uintptr_t>(elements) + kHugePage - 1) & -kHugePage;
    const uintptr_t end = reinterpret_cast<uintptr_t>(elements + count) & -kHugePage;
    if (start < end) madvise(reinterpret_cast<void*>(start), end - start, MADV_HUGEPAGE);
    return elements;
  }
  void deallocate(T* elements, size_t count) { std::allocator<T>().deallocate(elements, count); }
  bool operator==(const HugePageAllocator&) const = default;
};

template <typename T>
using HugeVector = std::vector<T, HugePageAllocator<T>>;

}  // namespace dowse
