#include "agent/hooks/allocator_libraries.h"

#include <array>
#include <span>
#include <utility>

#include "agent/hooks/intercept.h"
#include "agent/hooks/table.h"
#include "agent/lifecycle.h"
#include "agent/linking/redirects.h"

namespace dowse::agent {
namespace {

using wire::EntryPoint;
using wire::Shape;

constexpr std::array<const char*, 3> kAllocatorMarks = {"mallocx", "tc_malloc", "mi_malloc"};

constexpr auto kOperatorEntryPoints = [] {
  std::array<EntryPoint, kOperatorSymbols.size()> entries{};
  for (size_t form = 0; form < entries.size(); ++form) {
    entries[form] = {kOperatorSymbols[form],
                     form >= operator_form::kDelete ? Shape::kRelease : Shape::kAllocate, 0};
  }
  return entries;
}();

// What one of the hooks below stands in front of. There are enough for mimalloc and a dozen libcs.
struct Binding {
  const EntryPoint* entry;
  void* original;
};
constinit std::array<Binding, 384> bindings{};
constinit size_t next_binding = 0;

// Shared, to keep each hook a few bytes long.
[[gnu::noipa]] uintptr_t CallBinding(uintptr_t first, uintptr_t second, uintptr_t third,
                                     uintptr_t fourth, uintptr_t fifth, uintptr_t sixth,
                                     size_t index, const void* caller) {
  return Intercept(*bindings[index].entry, bindings[index].original,
                   {first, second, third, fourth, fifth, sixth}, caller);
}

template <size_t Index>
uintptr_t BoundHook(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth,
                    uintptr_t fifth, uintptr_t sixth) {
  return CallBinding(first, second, third, fourth, fifth, sixth, Index,
                     __builtin_return_address(0));
}

constexpr auto kBoundHooks = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array<decltype(&BoundHook<0>), sizeof...(Index)>{&BoundHook<Index>...};
}
(std::make_index_sequence<bindings.size()>());

// Null if all are in use. A hook is free again once its library has been unloaded.
void* BindFreeHook(const Binding& binding) {
  for (size_t left = bindings.size(); left != 0; --left) {
    const size_t index = std::exchange(next_binding, (next_binding + 1) % bindings.size());
    void* hook = reinterpret_cast<void*>(kBoundHooks[index]);
    if (OriginalOf(hook) != hook) continue;
    bindings[index] = binding;
    return hook;
  }
  return nullptr;
}

// Unlike LoadedObject::AddressOf, it runs none of a library that may not have been relocated yet.
void* ValueOf(const LoadedObject& object, const Elf64_Sym& symbol) {
  return reinterpret_cast<void*>(object.bias() + symbol.st_value);
}

void HookEntryPoints(const link_map& map, std::span<const EntryPoint> entries, bool frees) {
  const LoadedObject object(map);
  for (const EntryPoint& entry : entries) {
    const Elf64_Sym* symbol = entry.frees() == frees ? object.FindFunction(entry.name) : nullptr;
    if (symbol == nullptr) continue;
    void* hook = HookOn(*symbol);
    if (hook == nullptr) hook = BindFreeHook({&entry, ValueOf(object, *symbol)});
    if (hook == nullptr || !Redirect(map, entry.name, hook, Role::kAllocator)) NoteBypass();
  }
}

const Elf64_Sym* MarkOf(const LoadedObject& object) {
  for (const char* name : kAllocatorMarks) {
    if (const Elf64_Sym* symbol = object.FindFunction(name)) return symbol;
  }
  return nullptr;
}

// Null if it is none. An executable calls its own allocator directly.
const Elf64_Sym* SignOfAllocator(const link_map& map) {
  const LoadedObject object(map);
  if (&map == &ExecutableMap() || &map == &AgentMap()) return nullptr;
  if (&map == LoaderMap() && &map != LibcMap())
    return nullptr;  // An old one's is only for its start.
  const Elf64_Sym* mark = MarkOf(object);
  return mark != nullptr ? mark : object.FindFunction("malloc");
}

}  // namespace

bool HasExtensions(const LoadedObject& object) { return MarkOf(object) != nullptr; }

bool IsUnhookedAllocator(const link_map& map) {
  const Elf64_Sym* symbol = SignOfAllocator(map);
  return symbol != nullptr && HookOn(*symbol) != ValueOf(LoadedObject(map), *symbol);
}

void HookAllocatorLibrary(const link_map& map, bool frees) {
  if (SignOfAllocator(map) == nullptr) return;
  HookEntryPoints(map, wire::kStandardEntryPoints, frees);
  if (!HasExtensions(LoadedObject(map))) return;
  HookEntryPoints(map, wire::kExtendedEntryPoints, frees);
  HookEntryPoints(map, kOperatorEntryPoints, frees);
}

}  // namespace dowse::agent
