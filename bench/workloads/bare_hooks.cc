// The least that a sampling heap profiler can do: count bytes down in malloc, and test one bit in
// free. It samples nothing, so its cost is a floor for the agent's.
#include <array>
#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void* __libc_malloc(size_t bytes);
extern "C" void __libc_free(void* block);
// NOLINTEND(bugprone-reserved-identifier)

namespace {

[[gnu::tls_model("initial-exec")]] thread_local size_t bytes_left;

// Its pages are never written, so they are all one page and stay in the cache.
std::array<volatile uint32_t, 1 << 17> filter;

}  // namespace

extern "C" void* malloc(size_t bytes) {
  if (__builtin_sub_overflow(bytes_left, bytes, &bytes_left)) [[unlikely]]
    bytes_left = 1 << 20;
  return __libc_malloc(bytes);
}

extern "C" void free(void* block) {
  const uintptr_t bit = reinterpret_cast<uintptr_t>(block) / 32;
  if ((filter[bit / 32 % filter.size()] >> bit % 32 & 1U) != 0) [[unlikely]]
    bytes_left = 0;
  __libc_free(block);
}
