#include "agent/linking/redirects.h"

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>
#include <optional>
#include <span>

#include "agent/linking/loaded_object.h"
#include "agent/linking/next_function.h"
#include "agent/linking/page_protections.h"
#include "agent/state.h"
#include "agent/system.h"
#include "arch/elf.h"

namespace dowse::agent {
namespace {

struct Entry {
  const char* name;
  const link_map* object;
  Elf64_Sym* symbol;
  uintptr_t original;
  uintptr_t hook;
  bool is_active;

  uintptr_t wanted() const { return is_active ? hook : original; }
  uintptr_t unwanted() const { return is_active ? original : hook; }
};

constinit std::array<Entry, 160> table{};
constinit std::atomic<size_t> entry_count = 0;
constinit size_t kept_count = 0;

std::span<Entry> Entries() { return {table.data(), entry_count.load()}; }

// Rules out nearly every slot at a glance, since the program is paused while they are searched.
class Unwanted {
 public:
  Unwanted() {
    for (const Entry& entry : Entries()) bits_[BitOf(entry.unwanted())] = true;
  }
  bool MayHold(uintptr_t value) const { return bits_[BitOf(value)]; }

 private:
  static size_t BitOf(uintptr_t value) { return value * 0x9e3779b97f4a7c15 >> 52U; }
  std::bitset<4096> bits_;
};

// One round over the symbols and the slots.
class Rebinding {
 public:
  // Returns false if some library is still being relocated, and so could not be touched.
  bool Run(const link_map* last) {
    failures_ = 0;
    for (const Entry& entry : Entries()) RewriteSymbol(entry);
    bool is_complete = true;
    for (const link_map* map = &ExecutableMap(); map != nullptr;
         map = map != last ? map->l_next : nullptr) {
      if (map == &AgentMap()) continue;
      const LoadedObject object(*map);
      if (object.segments().empty()) {
        is_complete = false;
        continue;
      }
      Rebind(object, object.relocations());
      Rebind(object, object.call_relocations());
      if (map == LoaderMap()) RebindLoader(object);
    }
    return is_complete;
  }

  uint32_t failures() const { return failures_; }

 private:
  // A slot may be a variable of the program's, which it can change at any time.
  void Replace(const LoadedObject& object, uintptr_t address, uintptr_t from, uintptr_t to) {
    if (!memory_.Replace(object, address, from, to)) ++failures_;
  }

  void RewriteSymbol(const Entry& entry) {
    const LoadedObject object(*entry.object);
    const auto address = reinterpret_cast<uintptr_t>(&entry.symbol->st_value);
    if (memory_.Read(address) == entry.unwanted() - object.bias())
      Replace(object, address, entry.unwanted() - object.bias(), entry.wanted() - object.bias());
  }

  void Rebind(const LoadedObject& object, std::span<const Elf64_Rela> relocations) {
    const std::span<Entry> entries = Entries();
    for (const Elf64_Rela& relocation : relocations) {
      const uintptr_t slot = object.bias() + relocation.r_offset;
      if (!arch::StoresSymbolAddress(relocation) || slot % sizeof(uintptr_t) != 0) continue;
      const std::optional<uintptr_t> value = memory_.Read(slot);
      if (value && !unwanted_.MayHold(*value)) continue;
      for (const Entry& entry : entries) {
        // Several names may share one function.
        if (value.value_or(entry.unwanted()) == entry.unwanted() &&
            std::strcmp(object.NameOf(relocation), entry.name) == 0)
          value ? Replace(object, slot, *value, entry.wanted()) : static_cast<void>(++failures_);
      }
    }
  }

  // The loader keeps its own pointers to the allocator, with no relocations.
  void RebindLoader(const LoadedObject& loader) {
    for (const Elf64_Phdr& segment : loader.segments()) {
      if (segment.p_type != PT_GNU_RELRO) continue;
      const uintptr_t start = (loader.bias() + segment.p_vaddr + 7) & ~uintptr_t{7};
      for (uintptr_t slot = start; slot + 8 <= start + segment.p_memsz; slot += 8) {
        if (!unwanted_.MayHold(Load(slot))) continue;
        for (const Entry& entry : Entries()) {
          if (Load(slot) == entry.unwanted())
            Replace(loader, slot, entry.unwanted(), entry.wanted());
        }
      }
    }
  }

  Unwanted unwanted_;
  PageProtections memory_;
  uint32_t failures_ = 0;
};

}  // namespace

void Redirect(const link_map& object, const char* name, void* hook) {
  const auto entries = Entries();
  const auto known = std::ranges::find(entries, reinterpret_cast<uintptr_t>(hook), &Entry::hook);
  if (known != entries.end()) {
    known->is_active = true;
    return;
  }
  Elf64_Sym* symbol = LoadedObject(object).FindFunction(name);
  if (symbol == nullptr || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
      entries.size() == table.size())
    return;
  table[entries.size()] = {
      name, &object, symbol, object.l_addr + symbol->st_value, reinterpret_cast<uintptr_t>(hook),
      true};
  ++entry_count;
}

void KeepRedirects() { kept_count = entry_count; }

void WithdrawRedirects() {
  for (Entry& entry : Entries().subspan(kept_count)) entry.is_active = false;
}

uint32_t ApplyRedirects(Reach reach) {
  if (Entries().empty()) return 0;
  Rebinding rebinding;
  if (reach == Reach::kWithoutLock) {
    rebinding.Run(IsSingleThreaded() ? nullptr : inherited.last_permanent_module);
    return rebinding.failures();
  }
  constexpr int kMostPasses = 8;
  const auto once = [](dl_phdr_info* /*unused*/, size_t /*unused*/, void* given) {
    return static_cast<Rebinding*>(given)->Run(nullptr) ? 1 : 2;
  };
  for (int pass = 0; pass < kMostPasses && DOWSE_LIBC(dl_iterate_phdr)(once, &rebinding) != 1;
       ++pass)
    SystemCall(SYS_sched_yield);
  return rebinding.failures();
}

void* OriginalOf(void* address) {
  for (const Entry& entry : Entries()) {
    if (entry.hook == reinterpret_cast<uintptr_t>(address))
      return reinterpret_cast<void*>(entry.original);
  }
  return address;
}

}  // namespace dowse::agent
