#include "agent/stacks/stack_bounds.h"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "agent/linking/libc.h"
#include "agent/start_values.h"
#include "agent/system.h"
#include "arch/cpu.h"

namespace dowse::agent {
namespace {

constinit StackBounds main_stack;

}  // namespace

void MeasureMainStack() {
  // The kernel keeps other mappings at least this far away, whatever the limit is.
  constexpr rlim_t kReservedBytes = 128 << 20;
  rlimit limit{};
  SystemCall(SYS_prlimit64, 0, RLIMIT_STACK, nullptr, &limit);
  const uintptr_t top = MainStackTop();
  main_stack = {top - std::min(limit.rlim_cur, kReservedBytes), top};
}

StackBounds OwnStack() {
  // pthread_getattr_np allocates. But libc puts a thread's descriptor at the top of its stack, and
  // in it the stack's start and size, side by side: the only two words that describe such a range.
  const size_t descriptor_bytes = IsMusl() ? 128 : 2048;
  constexpr size_t kLargestGapAbove = 64 << 10;
  const uintptr_t descriptor = pthread_self();
  for (uintptr_t at = descriptor; at < descriptor + descriptor_bytes; at += sizeof(uintptr_t)) {
    const uintptr_t start = Load(at);
    const uintptr_t size = Load(at + sizeof(uintptr_t));
    if (start >= kSmallestPageBytes && start < descriptor && size < start &&
        start + size - descriptor < kLargestGapAbove) {
      return {start, descriptor};
    }
  }
  return main_stack;
}

bool OnAlternateSignalStack() {
  stack_t current{};
  SystemCall(SYS_sigaltstack, nullptr, &current);
  return (current.ss_flags & SS_ONSTACK) != 0;
}

bool IsReadable(uintptr_t address) {
  // The kernel reads the new mask before it rejects the operation, so this changes nothing.
  constexpr int kInvalidOperation = -1;
  const uintptr_t page = address & ~(kSmallestPageBytes - 1);
  return page != 0 &&
         SystemCall(SYS_rt_sigprocmask, kInvalidOperation, page, nullptr, 8) == -EINVAL;
}

bool StackMemory::Probe(uintptr_t address, bool by_rule) {
  const uintptr_t page = address & ~(kSmallestPageBytes - 1);
  if (!may_ask_kernel_) return by_rule && page != 0;
  if (!IsReadable(page)) return false;
  known_ = {page, page + kSmallestPageBytes};
  return true;
}

size_t StackMemory::ReadableBytes(uintptr_t sp, size_t wanted) {
  if (own_.Contains(sp)) return std::min(own_.high - sp, wanted);
  uintptr_t end = (sp + kSmallestPageBytes - 1) & ~(kSmallestPageBytes - 1);
  while (end - sp < wanted && Probe(end, /*by_rule=*/false)) end += kSmallestPageBytes;
  return std::min(end - sp, wanted);
}

}  // namespace dowse::agent
