// Names every function that the agent stands in front of.
//
// To add a hook, define a DOWSE_EXPORT function of that name in this folder, which reaches the real
// one by DOWSE_NEXT, and add its line here. The preloaded agent then exports it, since the build
// makes the linker's list from this file, and attach/late_hooks.cc redirects calls to it.
//
// Functions that only some allocators have must not be exported; see allocator_libraries.h.
#pragma once

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <threads.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

// No header declares these.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
void* __libc_malloc(size_t size) noexcept;
void* __libc_calloc(size_t count, size_t size) noexcept;
void* __libc_memalign(size_t alignment, size_t size) noexcept;
void* __libc_valloc(size_t size) noexcept;
void* __libc_pvalloc(size_t size) noexcept;
void* __libc_realloc(void* block, size_t size) noexcept;
void __libc_free(void* block) noexcept;
#if !__GLIBC_PREREQ(2, 39)
int pidfd_spawn(int* pidfd, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const arguments[],
                char* const variables[]);
int pidfd_spawnp(int* pidfd, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const arguments[],
                 char* const variables[]);
#endif
}
// NOLINTEND(bugprone-reserved-identifier)

namespace dowse::agent {

// When an agent that was not preloaded redirects calls to a hook.
enum class HookGroup : uint8_t {
  // While it records, unless the program has an allocator of its own.
  kFrees,
  kReallocates,
  kAllocates,

  kEvenWhileDormant,  // The call could make a later wake-up fail or kill.
  kWhileRecording,
  kForCpuSamples,
  kStartsThread,   // For CPU samples, and while it is dormant in a process with one thread.
  kOnlyPreloaded,  // Never.
};

constexpr bool IsOfHeap(HookGroup group) { return group <= HookGroup::kAllocates; }

// clang-format off
#define DOWSE_HOOKS(HOOK) \
  HOOK(free, kFrees) \
  HOOK(realloc, kReallocates) \
  HOOK(reallocarray, kReallocates) \
  HOOK(malloc, kAllocates) \
  HOOK(calloc, kAllocates) \
  HOOK(memalign, kAllocates) \
  HOOK(aligned_alloc, kAllocates) \
  HOOK(posix_memalign, kAllocates) \
  HOOK(valloc, kAllocates) \
  HOOK(pvalloc, kAllocates) \
  HOOK(__libc_free, kFrees) \
  HOOK(__libc_realloc, kReallocates) \
  HOOK(__libc_malloc, kAllocates) \
  HOOK(__libc_calloc, kAllocates) \
  HOOK(__libc_memalign, kAllocates) \
  HOOK(__libc_valloc, kAllocates) \
  HOOK(__libc_pvalloc, kAllocates) \
  HOOK(execl, kEvenWhileDormant) \
  HOOK(execle, kEvenWhileDormant) \
  HOOK(execlp, kEvenWhileDormant) \
  HOOK(execv, kEvenWhileDormant) \
  HOOK(execve, kEvenWhileDormant) \
  HOOK(execveat, kEvenWhileDormant) \
  HOOK(execvp, kEvenWhileDormant) \
  HOOK(execvpe, kEvenWhileDormant) \
  HOOK(fexecve, kEvenWhileDormant) \
  HOOK(prctl, kEvenWhileDormant) \
  HOOK(syscall, kEvenWhileDormant) \
  HOOK(posix_spawn, kWhileRecording) \
  HOOK(posix_spawnp, kWhileRecording) \
  HOOK(pidfd_spawn, kWhileRecording) \
  HOOK(pidfd_spawnp, kWhileRecording) \
  HOOK(_exit, kWhileRecording) \
  HOOK(_Exit, kWhileRecording) \
  HOOK(_Fork, kWhileRecording) \
  HOOK(pthread_setname_np, kWhileRecording) \
  HOOK(munmap, kWhileRecording) \
  HOOK(mremap, kWhileRecording) \
  HOOK(mmap, kWhileRecording) \
  HOOK(mmap64, kWhileRecording) \
  HOOK(pthread_create, kStartsThread) \
  HOOK(thrd_create, kForCpuSamples) \
  HOOK(sigaction, kForCpuSamples) \
  HOOK(sigaltstack, kForCpuSamples) \
  HOOK(sbrk, kOnlyPreloaded) \
  HOOK(system, kOnlyPreloaded) \
  HOOK(popen, kOnlyPreloaded) \
  HOOK(dlopen, kOnlyPreloaded) \
  HOOK(dlmopen, kOnlyPreloaded)
// clang-format on

struct HookName {
  const char* name;
  HookGroup group;
};
#define DOWSE_NAME(name, group) HookName{#name, HookGroup::group},
inline constexpr std::array kHookNames{DOWSE_HOOKS(DOWSE_NAME)};
#undef DOWSE_NAME

// The forms of C++ new and delete. A form's place in the list below is the sum of its traits.
namespace operator_form {
inline constexpr unsigned kArray = 1;
inline constexpr unsigned kAligned = 2;
inline constexpr unsigned kNothrow = 4;
inline constexpr unsigned kDelete = 8;
inline constexpr unsigned kSized = 8;
}  // namespace operator_form

inline constexpr std::array<const char*, 20> kOperatorSymbols = {
    "_Znwm",
    "_Znam",
    "_ZnwmSt11align_val_t",
    "_ZnamSt11align_val_t",
    "_ZnwmRKSt9nothrow_t",
    "_ZnamRKSt9nothrow_t",
    "_ZnwmSt11align_val_tRKSt9nothrow_t",
    "_ZnamSt11align_val_tRKSt9nothrow_t",
    "_ZdlPv",
    "_ZdaPv",
    "_ZdlPvSt11align_val_t",
    "_ZdaPvSt11align_val_t",
    "_ZdlPvRKSt9nothrow_t",
    "_ZdaPvRKSt9nothrow_t",
    "_ZdlPvSt11align_val_tRKSt9nothrow_t",
    "_ZdaPvSt11align_val_tRKSt9nothrow_t",
    "_ZdlPvm",
    "_ZdaPvm",
    "_ZdlPvmSt11align_val_t",
    "_ZdaPvmSt11align_val_t",
};

}  // namespace dowse::agent
