// Keeps fork from happening while another thread is inside AddressSanitizer's allocator.
//
// glibc's malloc sees to that itself. The ASan of GCC 12 does not, so a child such as the attach
// helper could inherit a lock that nobody will release.
#include <dlfcn.h>
#include <pthread.h>

#include <cstddef>

namespace {

pthread_rwlock_t allocator_lock = PTHREAD_RWLOCK_INITIALIZER;

class InAllocator {
 public:
  InAllocator() = default;
  InAllocator(const InAllocator&) = delete;
  InAllocator& operator=(const InAllocator&) = delete;
  ~InAllocator() {
    if (is_locked_) pthread_rwlock_unlock(&allocator_lock);
  }

 private:
  bool is_locked_ = pthread_rwlock_rdlock(&allocator_lock) == 0;  // Not in the thread that forks.
};

[[gnu::constructor]] void WatchForks() {
  pthread_atfork([] { pthread_rwlock_wrlock(&allocator_lock); },
                 [] { pthread_rwlock_unlock(&allocator_lock); },
                 [] { allocator_lock = PTHREAD_RWLOCK_INITIALIZER; });
}

}  // namespace

// Defines `symbol` in front of ASan's own.
#define LOCKED(Result, symbol, parameters, arguments)                                           \
  extern "C" Result Locked##symbol parameters asm(#symbol);                                     \
  Result Locked##symbol parameters {                                                            \
    static auto* next = reinterpret_cast<decltype(&Locked##symbol)>(dlsym(RTLD_NEXT, #symbol)); \
    const InAllocator inside;                                                                   \
    return next arguments;                                                                      \
  }

LOCKED(void*, _Znwm, (size_t bytes), (bytes))
LOCKED(void*, _Znam, (size_t bytes), (bytes))
LOCKED(void, _ZdlPv, (void* block), (block))
LOCKED(void, _ZdaPv, (void* block), (block))
LOCKED(void, _ZdlPvm, (void* block, size_t bytes), (block, bytes))

// dlsym may call these, so they go by the names that ASan gives its own.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
void* __interceptor_malloc(size_t bytes);
void* __interceptor_calloc(size_t count, size_t bytes);
void* __interceptor_realloc(void* block, size_t bytes);
void __interceptor_free(void* block);
// NOLINTEND(bugprone-reserved-identifier)

void* malloc(size_t bytes) { return InAllocator(), __interceptor_malloc(bytes); }
void* calloc(size_t count, size_t bytes) {
  return InAllocator(), __interceptor_calloc(count, bytes);
}
void* realloc(void* block, size_t bytes) {
  return InAllocator(), __interceptor_realloc(block, bytes);
}
void free(void* block) { InAllocator(), __interceptor_free(block); }
}
