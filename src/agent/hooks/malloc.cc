// The C allocation entry points.
#include <malloc.h>

#include <cstdlib>

#include "agent/hooks/allocation_paths.h"
#include "agent/hooks/next_allocator.h"

namespace agent = dowse::agent;
using agent::next;

extern "C" {

DOWSE_EXPORT void* malloc(size_t size) noexcept {
  return agent::Allocate<agent::Contents::kUndefined>(
      size, [](size_t bytes) { return next.malloc(bytes); });
}

DOWSE_EXPORT void free(void* block) noexcept {
  agent::Release(block, [](void* freed) { next.free(freed); });
}

DOWSE_EXPORT void* calloc(size_t count, size_t size) noexcept {
  return agent::Allocate(agent::ArrayBytes(count, size),
                         [=](size_t /*bytes*/) { return next.calloc(count, size); });
}

DOWSE_EXPORT void* realloc(void* block, size_t size) noexcept {
  return agent::Reallocate(block, size,
                           [](void* old, size_t bytes) { return next.realloc(old, bytes); });
}

DOWSE_EXPORT void* reallocarray(void* block, size_t count, size_t size) noexcept {
  return realloc(block, agent::ArrayBytes(count, size));
}

DOWSE_EXPORT void* memalign(size_t alignment, size_t size) noexcept {
  return agent::Allocate(size, [=](size_t bytes) { return next.memalign(alignment, bytes); });
}

DOWSE_EXPORT void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return agent::Allocate(size, [=](size_t bytes) { return next.aligned_alloc(alignment, bytes); });
}

DOWSE_EXPORT int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  int error = 0;
  agent::Allocate(size, [&](size_t bytes) {
    error = next.posix_memalign(block, alignment, bytes);
    return error == 0 ? *block : nullptr;
  });
  return error;
}

DOWSE_EXPORT void* valloc(size_t size) noexcept {
  return agent::Allocate(size, [](size_t bytes) { return next.valloc(bytes); });
}

DOWSE_EXPORT void* pvalloc(size_t size) noexcept {
  return agent::Allocate(size, [](size_t bytes) { return next.pvalloc(bytes); });
}

}  // extern "C"
