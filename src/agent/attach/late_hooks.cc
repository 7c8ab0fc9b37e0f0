#include "agent/attach/late_hooks.h"

#include <algorithm>
#include <array>
#include <utility>

#include "agent/hooks/next_allocator.h"
#include "agent/hooks/table.h"
#include "agent/linking/loaded_object.h"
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

void RedirectTo(const char* name, void* hook) {
  if (const link_map* object = FindNext(name).object) Redirect(*object, name, hook);
}

template <HookGroup Wanted, HookGroup Group, auto Hook>
void RedirectIfIn(const char* name) {
  if constexpr (Group == Wanted && Allocates(Group)) {
    RedirectTo(name, reinterpret_cast<void*>(FreshVersionOf<Hook>(Hook)));
  } else if constexpr (Group == Wanted) {
    RedirectTo(name, reinterpret_cast<void*>(Hook));
  }
}

// In this library each of libc's names means the agent's own hook.
template <HookGroup Wanted>
void RedirectGroup() {
#define DOWSE_REDIRECT(name, group) RedirectIfIn<Wanted, HookGroup::group, ::name>(#name);
  DOWSE_HOOKS(DOWSE_REDIRECT)
#undef DOWSE_REDIRECT
}

void HookHeap() {
  // No block may be recorded before its free can be.
  RedirectGroup<HookGroup::kFrees>();
  RedirectGroup<HookGroup::kReallocates>();
  HookAllocatorsNewAndDelete(/*frees=*/true);
  HookAllocatorExtensions(/*frees=*/true);
  ApplyRedirects(Reach::kEveryLibrary);
  RedirectGroup<HookGroup::kAllocates>();
  HookAllocatorsNewAndDelete(/*frees=*/false);
  HookAllocatorExtensions(/*frees=*/false);
}

struct HookName {
  const char* name;
  HookGroup group;
};
#define DOWSE_NAME(name, group) HookName{#name, HookGroup::group},
constexpr std::array kHookNames{DOWSE_HOOKS(DOWSE_NAME)};
#undef DOWSE_NAME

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
  RedirectGroup<HookGroup::kEvenWhileDormant>();
  RedirectGroup<HookGroup::kWhileRecording>();
  if (inherited.config.cpu_period_ns != 0) {
    RedirectGroup<HookGroup::kStartsThread>();
    RedirectGroup<HookGroup::kForCpuSamples>();
  }
  return ApplyRedirects(Reach::kEveryLibrary);
}

void RemoveLateHooks(Reach reach) {
  WithdrawRedirects();
  ApplyRedirects(reach);
}

void InstallDormantHooks() {
  if (IsSingleThreaded()) RedirectGroup<HookGroup::kStartsThread>();
  RedirectGroup<HookGroup::kEvenWhileDormant>();
  KeepRedirects();
  ApplyRedirects(Reach::kEveryLibrary);
}

}  // namespace dowse::agent
