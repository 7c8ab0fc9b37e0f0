// Every form of C++ new and delete.
//
// Usually these come from the C++ runtime, where they only wrap malloc, and the hooks then go to
// malloc directly. If anybody replaces a form, each is passed on to whoever would have had it, and
// is counted here only if that is a library with an allocator of its own, such as tcmalloc.
#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "agent/attach/late_hooks.h"
#include "agent/hooks/allocation_paths.h"
#include "agent/hooks/next_allocator.h"
#include "agent/hooks/old_block_watch.h"
#include "agent/hooks/table.h"
#include "agent/lifecycle.h"
#include "agent/linking/loaded_object.h"
#include "agent/linking/redirects.h"

namespace dowse::agent {
namespace {

using namespace operator_form;

struct Provider {
  void* function = nullptr;
  bool counted_here = false;
  const link_map* object = nullptr;
};
constinit std::array<Provider, kOperatorSymbols.size()> providers;
constinit bool goes_to_malloc = false;

uintptr_t WordOf(size_t value) { return value; }
uintptr_t WordOf(std::align_val_t alignment) { return static_cast<uintptr_t>(alignment); }
uintptr_t WordOf(const std::nothrow_t& tag) { return reinterpret_cast<uintptr_t>(&tag); }

bool IsCxxRuntime(const link_map& map) {
  const std::string_view name = LoadedObject(map).library_name();
  return name.starts_with("libstdc++.") || name.starts_with("libc++.") ||
         name.starts_with("libc++abi.");
}

// The C++ runtime may have been loaded since the start.
[[gnu::noinline]] void* CallProvider(uintptr_t first, uintptr_t second, uintptr_t third,
                                     unsigned form) {
  void* function = providers[form].function;
  if (function == nullptr) function = FindNext(kOperatorSymbols[form]).address;
  using Function = void* (*)(uintptr_t, uintptr_t, uintptr_t);
  return reinterpret_cast<Function>(function)(first, second, third);
}

void* CallMalloc(size_t bytes) { return next.malloc(std::max<size_t>(bytes, 1)); }

[[gnu::always_inline]] inline void* NewFromMalloc(size_t bytes, uintptr_t second, uintptr_t third,
                                                  unsigned form) {
  void* block = nullptr;
  if ((form & kAligned) == 0) {
    block = Allocate<Contents::kUndefined>(bytes, [](size_t size) { return CallMalloc(size); });
  } else {
    block = Allocate<Contents::kUndefined>(
        bytes, [alignment = std::max(second, sizeof(void*))](size_t size) {
          const size_t rounded = (std::max<size_t>(size, 1) + alignment - 1) & ~(alignment - 1);
          return rounded < size ? nullptr : next.aligned_alloc(alignment, rounded);
        });
  }
  // The runtime tries again, calls the new-handler and throws.
  return block != nullptr ? block : CallProvider(bytes, second, third, form);
}

[[gnu::noinline]] void* NewElsewhere(size_t bytes, uintptr_t second, uintptr_t third,
                                     unsigned form) {
  EnsureStarted();
  if (goes_to_malloc) return NewFromMalloc(bytes, second, third, form);
  if (!providers[form].counted_here) return CallProvider(bytes, second, third, form);
  return Allocate(bytes, [=](size_t size) {
    void* function = providers[form].function;
    void* block = reinterpret_cast<void*>(CallWithRecursionGuard(size, second, third, 0, function));
    WatchAllocation(UsableSizeFor(function), block);
    return block;
  });
}

[[gnu::noinline]] void DeleteElsewhere(void* block, uintptr_t second, uintptr_t third,
                                       unsigned form) {
  EnsureStarted();
  const auto address = reinterpret_cast<uintptr_t>(block);
  if (goes_to_malloc) {
    Release(block, [](void* freed) { next.free(freed); });
  } else if (providers[form].counted_here) {
    WatchFree(UsableSizeFor(providers[form].function), block);
    Release(block, [=](void*) { CallProvider(address, second, third, form); });
  } else {
    CallProvider(address, second, third, form);
  }
}

template <unsigned Form, typename... Extra>
[[gnu::always_inline]] inline void* New(size_t bytes, const Extra&... extra) {
  const std::array<uintptr_t, 2> words{WordOf(extra)...};
  if (goes_to_malloc) [[likely]] {
    return NewFromMalloc(bytes, words[0], words[1], Form);
  }
  return NewElsewhere(bytes, words[0], words[1], Form);
}

template <unsigned Traits, typename... Extra>
[[gnu::always_inline]] inline void Delete(void* block, const Extra&... extra) {
  if (goes_to_malloc) [[likely]] {
    return Release(block, [](void* freed) { next.free(freed); });
  }
  const std::array<uintptr_t, 2> words{WordOf(extra)...};
  DeleteElsewhere(block, words[0], words[1], kDelete + Traits);
}

template <size_t Form>
void* LateHook(uintptr_t first, uintptr_t second, uintptr_t third) {
  if (Form >= kDelete)
    return DeleteElsewhere(reinterpret_cast<void*>(first), second, third, Form), nullptr;
  ForgetStaleCountdown();
  return NewElsewhere(first, second, third, Form);
}

}  // namespace

void HookAllocatorsNewAndDelete(bool frees) {
  static constexpr auto kHooks = []<size_t... Form>(std::index_sequence<Form...>) {
    return std::array{&LateHook<Form>...};
  }
  (std::make_index_sequence<kOperatorSymbols.size()>());
  // The C++ runtime's own forms reach the hooks through malloc.
  for (size_t form = 0; form < kOperatorSymbols.size(); ++form) {
    const Provider& provider = providers[form];
    if ((form >= kDelete) == frees && provider.counted_here && IsPermanent(provider.object))
      Redirect(*provider.object, kOperatorSymbols[form], reinterpret_cast<void*>(kHooks[form]),
               Role::kAllocator);
  }
}

void FindNewAndDelete() {
  bool replaced = inherited.has_own_allocator;
  const link_map* agent = &AgentMap();
  if (!inherited.is_preloaded) agent = &ExecutableMap();
  for (const link_map* map = &ExecutableMap(); map != nullptr; map = map->l_next) {
    if (map == agent) {
      agent = nullptr;
      continue;
    }
    const LoadedObject object(*map);
    for (size_t form = 0; form < kOperatorSymbols.size(); ++form) {
      if (providers[form].function != nullptr) continue;
      const Elf64_Sym* symbol = object.FindFunction(kOperatorSymbols[form]);
      if (symbol == nullptr) continue;
      // A library that exports its own copy of the runtime has this function as well.
      const bool is_runtime =
          IsCxxRuntime(*map) || (agent == nullptr && object.FindFunction("_ZSt15get_new_handlerv"));
      replaced |= !is_runtime;
      if (agent == nullptr) providers[form] = {object.AddressOf(*symbol), !is_runtime, map};
    }
  }
  goes_to_malloc = !replaced;
}

}  // namespace dowse::agent

using dowse::agent::Delete;
using dowse::agent::New;
using namespace dowse::agent::operator_form;
using Alignment = std::align_val_t;
using Nothrow = const std::nothrow_t&;

void* operator new(size_t size) { return New<0>(size); }
void* operator new[](size_t size) { return New<kArray>(size); }
void* operator new(size_t size, Alignment alignment) { return New<kAligned>(size, alignment); }
void* operator new[](size_t size, Alignment alignment) {
  return New<kArray + kAligned>(size, alignment);
}
void* operator new(size_t size, Nothrow tag) noexcept { return New<kNothrow>(size, tag); }
void* operator new[](size_t size, Nothrow tag) noexcept {
  return New<kArray + kNothrow>(size, tag);
}
void* operator new(size_t size, Alignment alignment, Nothrow tag) noexcept {
  return New<kAligned + kNothrow>(size, alignment, tag);
}
void* operator new[](size_t size, Alignment alignment, Nothrow tag) noexcept {
  return New<kArray + kAligned + kNothrow>(size, alignment, tag);
}

void operator delete(void* block) noexcept { Delete<0>(block); }
void operator delete[](void* block) noexcept { Delete<kArray>(block); }
void operator delete(void* block, Alignment alignment) noexcept {
  Delete<kAligned>(block, alignment);
}
void operator delete[](void* block, Alignment alignment) noexcept {
  Delete<kArray + kAligned>(block, alignment);
}
void operator delete(void* block, Nothrow tag) noexcept { Delete<kNothrow>(block, tag); }
void operator delete[](void* block, Nothrow tag) noexcept { Delete<kArray + kNothrow>(block, tag); }
void operator delete(void* block, Alignment alignment, Nothrow tag) noexcept {
  Delete<kAligned + kNothrow>(block, alignment, tag);
}
void operator delete[](void* block, Alignment alignment, Nothrow tag) noexcept {
  Delete<kArray + kAligned + kNothrow>(block, alignment, tag);
}
void operator delete(void* block, size_t size) noexcept { Delete<kSized>(block, size); }
void operator delete[](void* block, size_t size) noexcept { Delete<kArray + kSized>(block, size); }
void operator delete(void* block, size_t size, Alignment alignment) noexcept {
  Delete<kAligned + kSized>(block, size, alignment);
}
void operator delete[](void* block, size_t size, Alignment alignment) noexcept {
  Delete<kArray + kAligned + kSized>(block, size, alignment);
}
