#include "agent/attach/late_hooks.h"

#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <threads.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "agent/hooks/next_allocator.h"
#include "agent/linking/loaded_object.h"
#include "agent/linking/redirects.h"

namespace dowse::agent {
namespace {

// In this library each of libc's names means the agent's own hook.
template <typename Function>
void Hook(const char* name, Function* hook) {
  if (const link_map* object = FindNext(name).object)
    Redirect(*object, name, reinterpret_cast<void*>(hook));
}
#define DOWSE_HOOK(name) Hook(#name, ::name)

void HookHeap() {
  // No block may be recorded before its free can be.
  DOWSE_HOOK(free);
  Hook("realloc", Afresh<::realloc, void*, void*, size_t>);
  Hook("reallocarray", Afresh<::reallocarray, void*, void*, size_t, size_t>);
  HookAllocatorsNewAndDelete(/*frees=*/true);
  HookAllocatorExtensions(/*frees=*/true);
  ApplyRedirects(Reach::kEveryLibrary);
  Hook("malloc", Afresh<::malloc, void*, size_t>);
  Hook("calloc", Afresh<::calloc, void*, size_t, size_t>);
  Hook("memalign", Afresh<::memalign, void*, size_t, size_t>);
  Hook("aligned_alloc", Afresh<::aligned_alloc, void*, size_t, size_t>);
  Hook("posix_memalign", Afresh<::posix_memalign, int, void**, size_t, size_t>);
  Hook("valloc", Afresh<::valloc, void*, size_t>);
  Hook("pvalloc", Afresh<::pvalloc, void*, size_t>);
  HookAllocatorsNewAndDelete(/*frees=*/false);
  HookAllocatorExtensions(/*frees=*/false);
}

void HookExecsAndSandboxes() {
  DOWSE_HOOK(execl), DOWSE_HOOK(execle), DOWSE_HOOK(execlp), DOWSE_HOOK(execv), DOWSE_HOOK(execve);
  DOWSE_HOOK(execveat), DOWSE_HOOK(execvp), DOWSE_HOOK(execvpe), DOWSE_HOOK(fexecve);
  DOWSE_HOOK(prctl), DOWSE_HOOK(syscall);
}

// A preloaded agent has its hooks in place, and only needs its threads to look up.
constexpr auto kExportedAllocators =
    std::to_array({"malloc", "calloc", "realloc", "reallocarray", "memalign", "aligned_alloc",
                   "posix_memalign", "valloc", "pvalloc", "_Znwm", "_Znam", "_ZnwmSt11align_val_t",
                   "_ZnamSt11align_val_t", "_ZnwmRKSt9nothrow_t", "_ZnamRKSt9nothrow_t",
                   "_ZnwmSt11align_val_tRKSt9nothrow_t", "_ZnamSt11align_val_tRKSt9nothrow_t"});
constinit std::array<void*, kExportedAllocators.size()> exported_hooks{};

template <size_t Index>
uintptr_t ExportedHook(uintptr_t first, uintptr_t second, uintptr_t third) {
  ForgetStaleCountdown();
  return reinterpret_cast<decltype(&ExportedHook<Index>)>(exported_hooks[Index])(first, second,
                                                                                 third);
}

template <size_t... Index>
void RefreshExportedHooks(std::index_sequence<Index...> /*unused*/) {
  ((exported_hooks[Index] = FindDefinition(kExportedAllocators[Index], &AgentMap()).address), ...);
  (Redirect(AgentMap(), kExportedAllocators[Index], reinterpret_cast<void*>(ExportedHook<Index>)),
   ...);
}

}  // namespace

uint32_t InstallLateHooks() {
  if (inherited.is_preloaded) {
    RefreshExportedHooks(std::make_index_sequence<kExportedAllocators.size()>());
    return ApplyRedirects(Reach::kEveryLibrary);
  }
  if (!inherited.has_own_allocator) HookHeap();
  HookExecsAndSandboxes();
  DOWSE_HOOK(posix_spawn), DOWSE_HOOK(posix_spawnp);
  DOWSE_HOOK(_exit), DOWSE_HOOK(_Exit), DOWSE_HOOK(_Fork), DOWSE_HOOK(pthread_setname_np);
  DOWSE_HOOK(munmap), DOWSE_HOOK(mremap), DOWSE_HOOK(mmap), DOWSE_HOOK(mmap64);
  if (inherited.config.cpu_period_ns != 0) {
    DOWSE_HOOK(pthread_create), DOWSE_HOOK(thrd_create), DOWSE_HOOK(sigaction),
        DOWSE_HOOK(sigaltstack);
  }
  return ApplyRedirects(Reach::kEveryLibrary);
}

void RemoveLateHooks(Reach reach) {
  WithdrawRedirects();
  ApplyRedirects(reach);
}

void InstallDormantHooks() {
  if (IsSingleThreaded()) DOWSE_HOOK(pthread_create);
  HookExecsAndSandboxes();
  KeepRedirects();
  ApplyRedirects(Reach::kEveryLibrary);
}

}  // namespace dowse::agent
