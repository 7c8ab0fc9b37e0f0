#include "agent/hooks/mappings.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdarg>

#include "agent/interpreter/interpreter.h"
#include "agent/lifecycle.h"
#include "agent/linking/next_function.h"
#include "agent/patching/trampolines.h"
#include "agent/stacks/stack_records.h"
#include "agent/transport/backpressure.h"
#include "agent/transport/scoped_writer.h"
#include "arch/registers.h"

namespace dowse::agent {
namespace {

using wire::MappingKind;

bool IsFromAllocator(arch::HookFrame hook_frame) {
  const uintptr_t caller = arch::CallerOf(hook_frame).pc;
  return IsInBuiltInAllocator(caller) ||
         (inherited.other_allocator != nullptr && ModuleAt(caller) == inherited.other_allocator);
}

void RecordMapping(MappingKind kind, uint64_t start, uint64_t bytes, uint64_t since,
                   arch::HookFrame hook_frame) {
  if (since == 0 || bytes == 0) return;
  const ScopedWriter scoped;
  ThreadWriter* writer = scoped.get();
  if (writer == nullptr || !AdmitUnsampled(*writer)) return;
  if (kind != MappingKind::kGone && IsFromAllocator(hook_frame)) kind = MappingKind::kAllocators;
  if (kind == MappingKind::kOwn && !WriteSampleStack(*writer, arch::CallerOf(hook_frame))) return;
  WriteRecord(*writer, wire::RecordKind::kMapping,
              wire::MappingRecord{.start = start, .bytes = bytes, .since = since, .kind = kind});
}

long WordOf(const void* address) { return reinterpret_cast<long>(address); }

template <typename Call>
[[gnu::always_inline]] inline void* Map(size_t bytes, int flags, Call call) {
  const uint64_t since = BeforeMappingCall();
  void* start = call();
  AfterMappingCall(SYS_mmap, {0, static_cast<long>(bytes), 0, flags}, WordOf(start), since,
                   dowse::arch::ThisFrame());
  return start;
}

}  // namespace

uint64_t BeforeMappingCall() {
  return JoinSession() && inherited.config.ignores_heap == 0 ? Now() : 0;
}

void AfterMappingCall(long number, const std::array<long, 6>& arguments, long result,
                      uint64_t since, arch::HookFrame hook_frame) {
  if (result == -1) return;
  const bool is_remap = number == SYS_mremap;
  if (number == SYS_munmap || (is_remap && (arguments[3] & MREMAP_DONTUNMAP) == 0))
    RecordMapping(MappingKind::kGone, arguments[0], WholePages(arguments[1]), since, hook_frame);
  if (number == SYS_munmap) return;
  const bool is_for_pools = !is_remap && NoteMapping(arch::CallerOf(hook_frame).pc, arguments[1],
                                                     static_cast<int>(arguments[3]));
  RecordMapping(is_for_pools ? MappingKind::kPools : MappingKind::kOwn, result,
                WholePages(arguments[is_remap ? 2 : 1]), since, hook_frame);
}

}  // namespace dowse::agent

namespace agent = dowse::agent;

extern "C" {

DOWSE_EXPORT void* mmap(void* wish, size_t bytes, int protection, int flags, int fd,
                        off_t offset) noexcept {
  return agent::Map(bytes, flags,
                    [&] { return DOWSE_NEXT(mmap)(wish, bytes, protection, flags, fd, offset); });
}

DOWSE_EXPORT void* mmap64(void* wish, size_t bytes, int protection, int flags, int fd,
                          off64_t offset) noexcept {
  return agent::Map(bytes, flags,
                    [&] { return DOWSE_NEXT(mmap64)(wish, bytes, protection, flags, fd, offset); });
}

DOWSE_EXPORT int munmap(void* start, size_t bytes) noexcept {
  const uint64_t since = agent::BeforeMappingCall();
  if (agent::HasInterpreter()) agent::PrepareForUnmapping();
  const int result = DOWSE_NEXT(munmap)(start, bytes);
  agent::AfterMappingCall(SYS_munmap, {agent::WordOf(start), static_cast<long>(bytes)}, result,
                          since, dowse::arch::ThisFrame());
  return result;
}

DOWSE_EXPORT void* mremap(void* old, size_t old_bytes, size_t bytes, int flags, ...) noexcept {
  va_list list;
  va_start(list, flags);
  void* wish = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(list, void*) : nullptr;
  va_end(list);
  const uint64_t since = agent::BeforeMappingCall();
  void* start = DOWSE_NEXT(mremap)(old, old_bytes, bytes, flags, wish);
  agent::AfterMappingCall(
      SYS_mremap,
      {agent::WordOf(old), static_cast<long>(old_bytes), static_cast<long>(bytes), flags},
      agent::WordOf(start), since, dowse::arch::ThisFrame());
  return start;
}

// What the program keeps there lies in the middle of malloc's memory, and may point to blocks.
DOWSE_EXPORT void* sbrk(intptr_t change) noexcept {
  using dowse::wire::MappingKind;
  const uint64_t since = agent::BeforeMappingCall();
  void* old = DOWSE_NEXT(sbrk)(change);
  const long end = agent::WordOf(old);
  if (end != -1)
    agent::RecordMapping(change > 0 ? MappingKind::kBreak : MappingKind::kGone,
                         change > 0 ? end : end + change, change > 0 ? change : -change, since,
                         dowse::arch::ThisFrame());
  return old;
}

}  // extern "C"
