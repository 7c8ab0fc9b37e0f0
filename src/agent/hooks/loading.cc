#include "agent/hooks/loading.h"

#include <dlfcn.h>

#include "agent/hooks/allocator_libraries.h"
#include "agent/hooks/helper_threads.h"
#include "agent/hooks/locks.h"
#include "agent/hooks/table.h"
#include "agent/lifecycle.h"
#include "agent/linking/hook_change_lock.h"
#include "agent/linking/loader.h"
#include "agent/linking/next_function.h"
#include "agent/linking/redirects.h"
#include "agent/patching/plan_requests.h"
#include "agent/state.h"

namespace dowse::agent {
namespace {

// Under `dowse run`, once each has been tried.
constinit std::atomic<bool> is_ready_for_lookups = false;
constinit std::atomic<bool> is_ready_for_deep_binding = false;
constinit std::atomic<bool> has_hooked_symbols = false;

void HookWholeLibrary(const link_map& map) {
  HookAllocatorLibrary(map, /*frees=*/true);
  HookAllocatorLibrary(map, /*frees=*/false);
}

// Nothing has been bound to a new library yet, so its symbols are all there is to change.
void OnNewLibrary(const link_map& map) {
  if (!IsRecording()) return;
  const bool is_allocator = !inherited.has_own_allocator && IsUnhookedAllocator(map);
  const bool may_need_patches = MayNeedPatches(map);
  if (!is_allocator && !may_need_patches) return;
  const HookChangeLock lock(HookChangeLock::Patience::kBrief);
  if (!lock || !MayCallKernel()) return is_allocator ? NoteBypass() : void();
  if (!IsWatchingLoader()) return;  // It has been detached meanwhile.
  if (may_need_patches) PatchNewLibrary(map);
  if (!is_allocator) return;
  ForgetUnloadedRedirects();
  HookWholeLibrary(map);
  if (RewriteSymbolsOf(map) != 0) NoteBypass();
}

// Until its first dlopen, a program has no handle with which to look past the exported hooks.
void PrepareForLookups() {
  uint32_t failures = 0;
  for (const link_map* map = inherited.last_permanent_module; map != nullptr; map = map->l_prev) {
    if (!IsUnhookedAllocator(*map)) continue;
    HookWholeLibrary(*map);
    failures += RewriteSymbolsOf(*map);
  }
  has_hooked_symbols = failures == 0;
  HookLaterAllocators();
}

// Such a library would also map memory, start programs and enter sandboxes unseen.
void PrepareForDeepBinding() {
  for (const auto& [name, group] : kHookNames) {
    if (!IsOfHeap(group) && FindNext(name).object == LibcMap())
      Redirect(*LibcMap(), name, FindDefinition(name, &AgentMap()).address, Role::kOther);
  }
  RewriteSymbolsOf(*LibcMap());
}

void DoOnce(std::atomic<bool>& is_done, void (*prepare)()) {
  if (is_done || !MayCallKernel()) return;
  const HookChangeLock lock(HookChangeLock::Patience::kBrief);
  if (!lock || is_done) return;
  prepare();
  is_done = true;
}

void BeforeLoading(const char* path, int flags, bool is_in_other_namespace) {
  if (path == nullptr || !JoinSession() || inherited.config.ignores_heap != 0) return;
  const bool binds_deeply = (flags & RTLD_DEEPBIND) != 0;
  // An attach has done this already, and will undo it.
  if (inherited.was_attached) return;
  if (inherited.has_own_allocator) return DoOnce(is_ready_for_lookups, HookLaterAllocators);
  DoOnce(is_ready_for_lookups, PrepareForLookups);
  if (binds_deeply) DoOnce(is_ready_for_deep_binding, PrepareForDeepBinding);
  if (is_in_other_namespace ? !IsWatchingLoader() || NeedsModuleIndex()
                            : binds_deeply && !has_hooked_symbols)
    NoteBypass();
}

}  // namespace

void HookPermanentExtensions() {
  for (const link_map* map = inherited.last_permanent_module; map != nullptr; map = map->l_prev) {
    if (HasExtensions(LoadedObject(*map))) HookWholeLibrary(*map);
  }
  if (inherited.configured && inherited.config.cpu_period_ns != 0) HookHelperThreads();
  if (inherited.configured && inherited.config.watches_locks != 0) HookLocks();
  KeepRedirects();
  NoteUnhookedSlots(ApplyRedirects(Reach::kWithoutLock));
}

void HookLaterAllocators() { WatchLoader(OnNewLibrary); }

}  // namespace dowse::agent

// The loader searches by its caller's address, so these two must end in a jump.
extern "C" {

DOWSE_EXPORT void* dlopen(const char* path, int flags) noexcept {
  dowse::agent::BeforeLoading(path, flags, /*is_in_other_namespace=*/false);
  return DOWSE_NEXT_OR(dlopen, nullptr)(path, flags);
}

DOWSE_EXPORT void* dlmopen(Lmid_t space, const char* path, int flags) noexcept {
  dowse::agent::BeforeLoading(path, flags, space != LM_ID_BASE);
  return DOWSE_NEXT_OR(dlmopen, nullptr)(space, path, flags);
}

}  // extern "C"
