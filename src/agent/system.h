// The agent runs inside somebody else's program, in malloc, in signal handlers and between fork and
// exec. So all code in this folder and below it keeps to these rules:
//
//  - It never allocates, throws or takes a lock that it would wait for.
//  - It uses src/wire, src/arch, the C++ library's headers and its own string functions.
//  - System calls are made directly, which leaves errno alone.
//  - Its globals are ready before any constructor runs, and have no destructors.
//  - It uses no floating point, whose flags belong to the program, and little stack.
#pragma once

#include <linux/futex.h>
#include <sys/mman.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <ctime>

#include "arch/load.h"
#include "arch/registers.h"
#include "arch/system_call.h"
#include "wire/shared_memory.h"

#define DOWSE_EXPORT __attribute__((visibility("default")))

namespace dowse::agent {

using arch::FrameRegisters;
using arch::kLargestPageBytes;
using arch::kSmallestPageBytes;
using arch::Load;
using arch::SystemCall;

// Set at the start. What is readable is so at least to the end of a page of the smallest size.
[[gnu::visibility("hidden")]] inline constinit size_t kernel_page_bytes = kLargestPageBytes;

inline size_t PageBytes() {
  return kSmallestPageBytes == kLargestPageBytes ? kLargestPageBytes : kernel_page_bytes;
}

inline uint64_t WholePages(uint64_t bytes) {
  return (bytes + PageBytes() - 1) & ~(PageBytes() - 1);
}

template <typename T>
T* MappingOrNull(long result) {
  return result < 0 ? nullptr : reinterpret_cast<T*>(result);
}

// Zeroed pages that cost nothing until they are touched. The collector knows them for dowse's own
// by the two advices, which programs do not combine on anonymous memory.
template <typename T>
T* MapPrivate(size_t bytes = sizeof(T), uintptr_t wish = 0) {
  const long address = SystemCall(SYS_mmap, wish, bytes, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address < 0) return nullptr;
  SystemCall(SYS_madvise, address, bytes, MADV_DONTDUMP);
  SystemCall(SYS_madvise, address, bytes, MADV_RANDOM);
  if (bytes > (1U << 20U)) SystemCall(SYS_madvise, address, bytes, MADV_NOHUGEPAGE);
  return MappingOrNull<T>(address);
}

// Makes whole pages read as zeros.
inline void Discard(void* pages, size_t bytes) {
  SystemCall(SYS_madvise, pages, bytes, MADV_DONTNEED);
}

// As the kernel has it. libc refuses to handle the signals that it reserves.
struct SignalAction {
  uintptr_t handler = 0;
  uint64_t flags = 0;
  uintptr_t signal_return = 0;
  uint64_t mask = 0;
};

// Returns the one before. Null changes nothing.
inline SignalAction ExchangeSignalAction(int signal, const SignalAction* action) {
  SignalAction before;
  SystemCall(SYS_rt_sigaction, signal, action, &before, sizeof before.mask);
  return before;
}

class ScopedSignalBlock {
 public:
  explicit ScopedSignalBlock(bool may_call_kernel) : is_blocking_(may_call_kernel) {
    constexpr uint64_t kAll = UINT64_MAX;
    if (is_blocking_) SystemCall(SYS_rt_sigprocmask, SIG_SETMASK, &kAll, &before_, sizeof kAll);
  }
  ScopedSignalBlock(const ScopedSignalBlock&) = delete;
  ScopedSignalBlock& operator=(const ScopedSignalBlock&) = delete;
  ~ScopedSignalBlock() {
    if (is_blocking_)
      SystemCall(SYS_rt_sigprocmask, SIG_SETMASK, &before_, nullptr, sizeof before_);
  }

 private:
  bool is_blocking_;
  uint64_t before_ = 0;
};

class ScopedDescriptor {
 public:
  explicit ScopedDescriptor(long fd) : fd_(static_cast<int>(fd)) {}
  ScopedDescriptor(const ScopedDescriptor&) = delete;
  ScopedDescriptor& operator=(const ScopedDescriptor&) = delete;
  ~ScopedDescriptor() {
    if (valid()) SystemCall(SYS_close, fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_;
};

}  // namespace dowse::agent
