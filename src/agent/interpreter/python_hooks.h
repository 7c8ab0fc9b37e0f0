// The functions that stand in Python's tables of allocators.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace dowse::agent {

// PyMemAllocatorEx.
struct PythonAllocator {
  void* context;
  void* (*malloc)(void* context, size_t bytes);
  void* (*calloc)(void* context, size_t count, size_t size);
  void* (*realloc)(void* context, void* block, size_t bytes);
  void (*free)(void* context, void* block);
};

// What is behind the hooks of PyMem_Malloc's domain, or of PyObject_Malloc's.
struct PythonDomain {
  enum class Kind : uint8_t { kPymalloc, kMimalloc, kForeign };

  PythonAllocator next;
  size_t most_pooled_bytes;  // A larger block comes from malloc, and is counted there.
  Kind kind;
  bool is_hooked;
};
[[gnu::visibility("hidden")]] extern constinit std::array<PythonDomain, 2> python_domains;

// The careful ones are for an attach, and for an allocator that may call malloc for anything.
PythonAllocator PythonHooks(size_t domain, bool is_careful);

}  // namespace dowse::agent
