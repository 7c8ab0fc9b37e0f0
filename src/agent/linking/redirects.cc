#include "agent/linking/redirects.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>
#include <optional>
#include <span>

#include "agent/linking/loaded_object.h"
#include "agent/linking/loader.h"
#include "agent/linking/page_protections.h"
#include "agent/linking/variable_reader.h"
#include "agent/state.h"
#include "agent/system.h"
#include "arch/elf.h"

namespace dowse::agent {
namespace {

// All zeros once its library has been unloaded.
struct Entry {
  const char* name;
  const link_map* object;
  Elf64_Sym* symbol;
  Elf64_Sym* twin;
  uintptr_t original;
  uintptr_t hook;
  Role role;
  bool is_permanent;
  bool is_active;

  uintptr_t wanted() const { return is_active ? hook : original; }
  uintptr_t unwanted() const { return is_active ? original : hook; }
};

constinit std::array<Entry, 512> table{};
constinit std::atomic<size_t> entry_count = 0;
constinit size_t kept_count = 0;

std::span<Entry> Entries() { return {table.data(), entry_count.load()}; }

// Another library may have been given the same link_map since.
bool IsStillLoaded(const Entry& entry) {
  bool is_listed = false;
  ForEachObject([&](const link_map& map) { is_listed |= &map == entry.object; });
  if (!is_listed || LoadedObject(*entry.object).FindFunction(entry.name) != entry.symbol)
    return false;
  const uintptr_t address = entry.object->l_addr + entry.symbol->st_value;
  return address == entry.original || address == entry.hook;
}

// Rules out nearly every slot at a glance, since the program is paused while they are searched.
class Unwanted {
 public:
  Unwanted() {
    for (const Entry& entry : Entries()) bits_[BitOf(entry.unwanted())] = true;
  }
  bool MayHold(uintptr_t value) const { return value != 0 && bits_[BitOf(value)]; }

 private:
  static size_t BitOf(uintptr_t value) { return value * 0x9e3779b97f4a7c15 >> 52U; }
  std::bitset<4096> bits_;
};

bool IsRelocated(const LoadedObject& object, uintptr_t slot) {
  const auto is_its = [&](const Elf64_Rela& relocation) {
    return object.bias() + relocation.r_offset == slot;
  };
  return std::ranges::any_of(object.relocations(), is_its) ||
         std::ranges::any_of(object.call_relocations(), is_its);
}

// One round over the symbols and the slots.
class Rebinding {
 public:
  // Returns false if some library is still being relocated, and so could not be touched.
  bool Run(bool only_permanent) {
    failures_ = 0;
    if (!only_permanent) ForgetUnloadedRedirects();
    for (const Entry& entry : Entries()) {
      if (entry.is_permanent || (entry.object != nullptr && !only_permanent)) RewriteSymbol(entry);
    }
    std::optional<VariableReader> variables;
    if (inherited.was_attached) variables.emplace();
    bool is_complete = true;
    const auto rebind = [&](const link_map& map) {
      if (&map == &AgentMap()) return;
      const LoadedObject object(map);
      if (!object.is_relocated() || object.segments().empty()) {
        is_complete = false;
        return;
      }
      // Its functions call each other through slots, beneath a hook that has seen all there is.
      spared_ = object.library_name().starts_with("libmimalloc") ? &map : nullptr;
      Rebind(object, object.relocations());
      Rebind(object, object.call_relocations());
      if (&map == LoaderMap()) RebindLoader(object);
      if (variables) RebindCopies(object, *variables);
    };
    if (!only_permanent) ForEachObject(rebind);
    for (const link_map* map = inherited.last_permanent_module; only_permanent && map != nullptr;
         map = map->l_prev)
      rebind(*map);
    return is_complete;
  }

  void RewriteSymbol(const Entry& entry) {
    const LoadedObject object(*entry.object);
    const uintptr_t from = entry.unwanted() - object.bias();
    for (const Elf64_Sym* symbol : {entry.symbol, entry.twin}) {
      if (symbol == nullptr) continue;
      const auto address = reinterpret_cast<uintptr_t>(&symbol->st_value);
      if (memory_.Read(address) == from &&
          !memory_.Replace(object, address, from, entry.wanted() - object.bias()))
        Fail(entry);
    }
  }

  uint32_t failures() const { return failures_; }

 private:
  void Fail(const Entry& entry) { failures_ += entry.role == Role::kAllocator ? 1 : 0; }

  // A slot may be a variable of the program's, which it can change at any time.
  bool Replace(const LoadedObject& object, uintptr_t slot, const Entry& entry) {
    return (entry.is_active && entry.object == spared_) ||
           memory_.Replace(object, slot, entry.unwanted(), entry.wanted());
  }

  void Rebind(const LoadedObject& object, std::span<const Elf64_Rela> relocations) {
    const std::span<Entry> entries = Entries();
    for (const Elf64_Rela& relocation : relocations) {
      const uintptr_t slot = object.bias() + relocation.r_offset;
      if (!arch::StoresSymbolAddress(relocation) || slot % sizeof(uintptr_t) != 0) continue;
      const std::optional<uintptr_t> value = memory_.Read(slot);
      if (value && !unwanted_.MayHold(*value)) continue;
      // Several names may share one function.
      const auto entry = std::ranges::find_if(entries, [&](const Entry& one) {
        return one.name != nullptr && value.value_or(one.unwanted()) == one.unwanted() &&
               std::strcmp(object.NameOf(relocation), one.name) == 0;
      });
      if (entry != entries.end() && (!value || !Replace(object, slot, *entry))) Fail(*entry);
    }
  }

  // Of several names for one function, any one's hook will do.
  const Entry* AllocatorEntryFor(uintptr_t value) const {
    if (!unwanted_.MayHold(value)) return nullptr;
    for (const Entry& entry : Entries()) {
      if (entry.unwanted() == value && entry.role == Role::kAllocator) return &entry;
    }
    return nullptr;
  }

  // The loader keeps its own pointers to the allocator, with no relocations.
  void RebindLoader(const LoadedObject& loader) {
    for (const uintptr_t& slot : loader.relro_words()) {
      const Entry* entry = AllocatorEntryFor(slot);
      if (entry != nullptr && !Replace(loader, reinterpret_cast<uintptr_t>(&slot), *entry))
        Fail(*entry);
    }
  }

  // Copies on the heap or on stacks are left alone: they move, and finding them takes too long.
  void RebindCopies(const LoadedObject& object, VariableReader& variables) {
    variables.ForEachRun(object, [&](uintptr_t start, std::span<const uintptr_t> words) {
      for (size_t index = 0; index < words.size(); ++index) {
        const uintptr_t slot = start + index * sizeof(uintptr_t);
        const Entry* entry = AllocatorEntryFor(words[index]);
        // A slot with a relocation has been counted already.
        if (entry != nullptr && !Replace(object, slot, *entry) && !IsRelocated(object, slot))
          Fail(*entry);
      }
    });
  }

  Unwanted unwanted_;
  PageProtections memory_;
  const link_map* spared_ = nullptr;
  uint32_t failures_ = 0;
};

}  // namespace

bool Redirect(const link_map& object, const char* name, void* hook, Role role) {
  const auto entries = Entries();
  const auto known = std::ranges::find(entries, reinterpret_cast<uintptr_t>(hook), &Entry::hook);
  if (known != entries.end()) return known->is_active = true;
  Elf64_Sym* symbol = LoadedObject(object).FindFunction(name);
  const size_t index = std::ranges::find(entries, nullptr, &Entry::object) - entries.begin();
  if (symbol == nullptr || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || index == table.size())
    return false;
  table[index] = {.name = name,
                  .object = &object,
                  .symbol = symbol,
                  .twin = LoadedObject(object).FindTwin(*symbol),
                  .original = object.l_addr + symbol->st_value,
                  .hook = reinterpret_cast<uintptr_t>(hook),
                  .role = role,
                  .is_permanent = IsPermanent(&object),
                  .is_active = true};
  if (index == entries.size()) ++entry_count;
  return true;
}

void ForgetUnloadedRedirects() {
  for (Entry& entry : Entries()) {
    if (entry.object != nullptr && !entry.is_permanent && !IsStillLoaded(entry)) entry = {};
  }
}

void KeepRedirects() { kept_count = entry_count; }

void WithdrawRedirects() {
  for (Entry& entry : Entries().subspan(kept_count)) entry.is_active = false;
}

uint32_t ApplyRedirects(Reach reach) {
  if (Entries().empty()) return 0;
  Rebinding rebinding;
  if (reach == Reach::kWithoutLock) {
    // libc does not know of the threads that another namespace has started.
    rebinding.Run(!IsSingleThreaded() || NextNamespace(FirstNamespace()) != nullptr);
    return rebinding.failures();
  }
  constexpr int kMostPasses = 8;
  bool is_complete = false;
  for (int pass = 0; pass < kMostPasses && !is_complete; ++pass) {
    if (pass != 0) SystemCall(SYS_sched_yield);
    WithLoaderLock([&] { is_complete = rebinding.Run(/*only_permanent=*/false); });
  }
  return rebinding.failures();
}

uint32_t RewriteSymbolsOf(const link_map& object) {
  Rebinding rebinding;
  for (const Entry& entry : Entries()) {
    if (entry.object == &object) rebinding.RewriteSymbol(entry);
  }
  return rebinding.failures();
}

void* HookOn(const Elf64_Sym& symbol) {
  const auto entries = Entries();
  const auto found = std::ranges::find(entries, &symbol, &Entry::symbol);
  return found != entries.end() ? reinterpret_cast<void*>(found->hook) : nullptr;
}

void* OriginalOf(void* address) {
  for (const Entry& entry : Entries()) {
    if (entry.hook == reinterpret_cast<uintptr_t>(address))
      return reinterpret_cast<void*>(entry.original);
  }
  return address;
}

}  // namespace dowse::agent
