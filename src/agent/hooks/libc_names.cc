// glibc's second names for its allocator. They reach it even if the program has another malloc.
#include <string_view>

#include "agent/hooks/intercept.h"
#include "agent/hooks/table.h"
#include "agent/linking/next_function.h"
#include "agent/system.h"

namespace {

consteval const dowse::wire::EntryPoint& EntryPointNamed(std::string_view name) {
  const auto* entry = dowse::wire::kStandardEntryPoints.begin();
  while (name != entry->name) ++entry;
  return *entry;
}

}  // namespace

#define DOWSE_INTERCEPT(name, ...)                                                            \
  (reinterpret_cast<void*>(dowse::agent::Intercept(EntryPointNamed(#name),                    \
                                                   reinterpret_cast<void*>(DOWSE_NEXT(name)), \
                                                   {__VA_ARGS__}, __builtin_return_address(0))))

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

DOWSE_EXPORT void* __libc_malloc(size_t size) noexcept {
  return DOWSE_INTERCEPT(__libc_malloc, size);
}

DOWSE_EXPORT void* __libc_calloc(size_t count, size_t size) noexcept {
  return DOWSE_INTERCEPT(__libc_calloc, count, size);
}

DOWSE_EXPORT void* __libc_memalign(size_t alignment, size_t size) noexcept {
  return DOWSE_INTERCEPT(__libc_memalign, alignment, size);
}

DOWSE_EXPORT void* __libc_valloc(size_t size) noexcept {
  return DOWSE_INTERCEPT(__libc_valloc, size);
}

DOWSE_EXPORT void* __libc_pvalloc(size_t size) noexcept {
  return DOWSE_INTERCEPT(__libc_pvalloc, size);
}

DOWSE_EXPORT void* __libc_realloc(void* block, size_t size) noexcept {
  return DOWSE_INTERCEPT(__libc_realloc, reinterpret_cast<uintptr_t>(block), size);
}

DOWSE_EXPORT void __libc_free(void* block) noexcept {
  static_cast<void>(DOWSE_INTERCEPT(__libc_free, reinterpret_cast<uintptr_t>(block)));
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
