#include "agent/attach/late_hooks.h"

#include <algorithm>
#include <array>
#include <utility>

#include "agent/hooks/allocator_libraries.h"
#include "agent/hooks/helper_threads.h"
#include "agent/hooks/loading.h"
#include "agent/hooks/locks.h"
#include "agent/hooks/next_allocator.h"
#include "agent/hooks/table.h"
#include "agent/interpreter/interpreter.h"
#include "agent/lifecycle.h"
#include "agent/linking/loaded_object.h"
#include "agent/linking/loader.h"
#include "agent/linking/redirects.h"

namespace dowse::agent {
namespace {

constexpr bool Allocates(HookGroup group) {
  return group == HookGroup::kAllocates || group == HookGroup::kReallocates;
}

// Stands in front of an allocation hook, and ends in a jump.
template <auto Hook, typename Result, typename... Arguments>
Result WithFreshCountdown(Arguments... arguments) {
  ForgetStaleCountdown();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the program chose to call valloc
  return Hook(arguments...);
}

template <auto Hook, typename Result, typename... Arguments>
auto FreshVersionOf(Result (* /*signature*/)(Arguments...)) {
  return WithFreshCountdown<Hook, Result, Arguments...>;
}

void RedirectTo(const char* name, void* hook, HookGroup group) {
  const link_map* object = FindNext(name).object;
  if (object == nullptr) return;
  if (!IsOfHeap(group)) {
    Redirect(*object, name, hook, Role::kOther);
  } else if (!Redirect(*object, name, hook, Role::kAllocator)) {
    NoteBypass();
  }
}

template <HookGroup Wanted, HookGroup Group, auto Hook>
void RedirectIfIn(const char* name) {
  if constexpr (Group == Wanted && Allocates(Group)) {
    RedirectTo(name, reinterpret_cast<void*>(FreshVersionOf<Hook>(Hook)), Group);
  } else if constexpr (Group == Wanted) {
    RedirectTo(name, reinterpret_cast<void*>(Hook), Group);
  }
}

// In this library each of libc's names means the agent's own hook.
template <HookGroup Wanted>
void RedirectGroup() {
#define DOWSE_REDIRECT(name, group) RedirectIfIn<Wanted, HookGroup::group, ::name>(#name);
  DOWSE_HOOKS(DOWSE_REDIRECT)
#undef DOWSE_REDIRECT
}

void HookAllocatorLibraries(bool frees) {
  ForEachObject([frees](const link_map& map) { HookAllocatorLibrary(map, frees); });
}

void HookHeap() {
  // No block may be recorded before its free can be.
  if (!inherited.is_preloaded) {
    RedirectGroup<HookGroup::kFrees>();
    RedirectGroup<HookGroup::kReallocates>();
    HookAllocatorsNewAndDelete(/*frees=*/true);
  }
  HookAllocatorLibraries(/*frees=*/true);
  ApplyRedirects(Reach::kEveryLibrary);
  if (!inherited.is_preloaded) {
    RedirectGroup<HookGroup::kAllocates>();
    HookAllocatorsNewAndDelete(/*frees=*/false);
  }
  HookAllocatorLibraries(/*frees=*/false);
}

// A preloaded agent has its hooks in place, and only needs these to forget stale countdowns.
constexpr auto kExportedAllocators = [] {
  constexpr size_t kFromC = std::ranges::count_if(kHookNames, Allocates, &HookName::group);
  std::array<const char*, kFromC + operator_form::kDelete> names{};
  auto* end = std::copy_n(kOperatorSymbols.begin(), operator_form::kDelete, names.begin());
  for (const auto& [name, group] : kHookNames) {
    if (Allocates(group)) *end++ = name;
  }
  return names;
}();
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
  (Redirect(AgentMap(), kExportedAllocators[Index], reinterpret_cast<void*>(ExportedHook<Index>),
            Role::kAllocator),
   ...);
}

void HookOtherCalls() {
  RedirectGroup<HookGroup::kEvenWhileDormant>();
  RedirectGroup<HookGroup::kWhileRecording>();
  if (inherited.config.cpu_period_ns != 0) {
    RedirectGroup<HookGroup::kStartsThread>();
    RedirectGroup<HookGroup::kForCpuSamples>();
  }
}

}  // namespace

void InstallLateHooks() {
  // No library can come between those that are hooked here and those that are hooked as they load.
  WithLoaderLock([] {
    ForgetUnloadedRedirects();
    if (!inherited.has_own_allocator) HookHeap();
    if (inherited.is_preloaded) {
      RefreshExportedHooks(std::make_index_sequence<kExportedAllocators.size()>());
    } else {
      HookOtherCalls();
    }
    if (inherited.config.cpu_period_ns != 0) HookHelperThreads();
    if (inherited.config.watches_locks != 0) HookLocks();
    NoteUnhookedSlots(ApplyRedirects(Reach::kEveryLibrary));
    HookLaterAllocators();
    HookInterpreter();
  });
}

void RemoveLateHooks(Reach reach) {
  UnhookInterpreter();
  StopWatchingLoader();
  WithdrawRedirects();
  ApplyRedirects(reach);
}

void InstallDormantHooks() {
  if (!inherited.is_preloaded) {
    if (IsSingleThreaded()) RedirectGroup<HookGroup::kStartsThread>();
    RedirectGroup<HookGroup::kEvenWhileDormant>();
  }
  HookHelperThreads();
  KeepRedirects();
  ApplyRedirects(Reach::kEveryLibrary);
}

}  // namespace dowse::agent
