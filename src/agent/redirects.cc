#include "agent/redirects.h"

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>
#include <span>

#include "agent/cpu_x86_64.h"
#include "agent/loaded_object.h"
#include "agent/next_function.h"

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

std::span<Entry> Entries() { return {table.data(), entry_count.load()}; }

int ProtectionAt(const LoadedObject& object, uintptr_t address) {
  int protection = PROT_READ;
  for (const Elf64_Phdr& segment : object.segments()) {
    const uintptr_t start = object.bias() + segment.p_vaddr;
    const uintptr_t end = start + segment.p_memsz;
    if (segment.p_type == PT_GNU_RELRO && address >= (start & ~(kPageBytes - 1)) &&
        address < (end & ~(kPageBytes - 1))) {
      return PROT_READ;
    }
    if (segment.p_type == PT_LOAD && address >= start && address < end) {
      protection |= ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                    ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    }
  }
  return protection;
}

// A slot may be a variable of the program's, which it can change at any time.
void Replace(const LoadedObject& object, uintptr_t address, uintptr_t from, uintptr_t to) {
  const int protection = ProtectionAt(object, address);
  const uintptr_t page = address & ~(kPageBytes - 1);
  const bool is_writable = (protection & PROT_WRITE) != 0;
  if (!is_writable && SystemCall(SYS_mprotect, page, kPageBytes, protection | PROT_WRITE) != 0)
    return;
  reinterpret_cast<std::atomic<uintptr_t>*>(address)->compare_exchange_strong(from, to);
  if (!is_writable) SystemCall(SYS_mprotect, page, kPageBytes, protection);
}

void Set(Entry& entry, bool is_active) {
  if (entry.is_active == is_active) return;
  entry.is_active = is_active;
  const LoadedObject object(*entry.object);
  Replace(object, reinterpret_cast<uintptr_t>(&entry.symbol->st_value),
          entry.unwanted() - object.bias(), entry.wanted() - object.bias());
}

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

void Rebind(const LoadedObject& object, std::span<const Elf64_Rela> relocations,
            const Unwanted& unwanted) {
  const std::span<Entry> entries = Entries();
  for (const Elf64_Rela& relocation : relocations) {
    const uintptr_t slot = object.bias() + relocation.r_offset;
    if (!StoresSymbolAddress(relocation) || slot % sizeof(uintptr_t) != 0) continue;
    const uintptr_t value = Load(slot);
    if (!unwanted.MayHold(value)) continue;
    for (const Entry& entry : entries) {
      // Several names may share one function.
      if (value == entry.unwanted() && std::strcmp(object.NameOf(relocation), entry.name) == 0)
        Replace(object, slot, value, entry.wanted());
    }
  }
}

// The loader keeps its own pointers to the allocator, with no relocations.
void RebindLoader(const LoadedObject& loader, const Unwanted& unwanted) {
  for (const Elf64_Phdr& segment : loader.segments()) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    const uintptr_t start = (loader.bias() + segment.p_vaddr + 7) & ~uintptr_t{7};
    for (uintptr_t slot = start; slot + 8 <= start + segment.p_memsz; slot += 8) {
      if (!unwanted.MayHold(Load(slot))) continue;
      for (const Entry& entry : Entries()) {
        if (Load(slot) == entry.unwanted()) Replace(loader, slot, entry.unwanted(), entry.wanted());
      }
    }
  }
}

// Returns false if some library is still being relocated, and so could not be touched.
bool RebindAll() {
  const Unwanted unwanted;
  bool is_complete = true;
  for (const link_map* map = &ExecutableMap(); map != nullptr; map = map->l_next) {
    if (map == &AgentMap()) continue;
    const LoadedObject object(*map);
    if (object.segments().empty()) {
      is_complete = false;
      continue;
    }
    Rebind(object, object.relocations(), unwanted);
    Rebind(object, object.call_relocations(), unwanted);
    if (map == LoaderMap()) RebindLoader(object, unwanted);
  }
  return is_complete;
}

}  // namespace

void Redirect(const link_map& object, const char* name, void* hook) {
  const auto entries = Entries();
  const auto known = std::ranges::find(entries, reinterpret_cast<uintptr_t>(hook), &Entry::hook);
  if (known != entries.end()) return Set(*known, true);
  Elf64_Sym* symbol = LoadedObject(object).FindFunction(name);
  if (symbol == nullptr || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
      entries.size() == table.size())
    return;
  table[entries.size()] = {
      name, &object, symbol, object.l_addr + symbol->st_value, reinterpret_cast<uintptr_t>(hook),
      false};
  Set(table[entry_count++], true);
}

void WithdrawRedirects(const void* kept_hook) {
  for (Entry& entry : Entries()) {
    if (entry.hook != reinterpret_cast<uintptr_t>(kept_hook)) Set(entry, false);
  }
}

void RebindSlots(bool locks) {
  if (Entries().empty()) return;
  if (!locks) return static_cast<void>(RebindAll());
  constexpr int kMostPasses = 8;
  const auto once = [](dl_phdr_info* /*unused*/, size_t /*unused*/, void* /*unused*/) {
    return RebindAll() ? 1 : 2;
  };
  for (int pass = 0; pass < kMostPasses && DOWSE_LIBC(dl_iterate_phdr)(once, nullptr) != 1; ++pass)
    SystemCall(SYS_sched_yield);
}

void* OriginalOf(void* address) {
  for (const Entry& entry : Entries()) {
    if (entry.hook == reinterpret_cast<uintptr_t>(address))
      return reinterpret_cast<void*>(entry.original);
  }
  return address;
}

}  // namespace dowse::agent
