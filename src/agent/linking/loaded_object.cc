#include "agent/linking/loaded_object.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "agent/linking/libc.h"
#include "agent/linking/module_index.h"
#include "agent/linking/next_function.h"
#include "agent/linking/redirects.h"
#include "agent/state.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name
extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;

namespace dowse::agent {
namespace {

constexpr wire::elf::OwnMemory kMemory;

// Parts of a link_map, from its pointer to the program headers on.
struct GlibcFields {
  const Elf64_Phdr* segments;
  uintptr_t entry;
  uint16_t segment_count;
  std::array<uintptr_t, 11> others;  // The rest is as until 2.34.
  uint32_t open_count;
  uint32_t type : 2;
  uint32_t is_relocated : 1;
  uint32_t has_begun_constructors : 1;
};
struct MuslFields {
  const Elf64_Phdr* segments;
  uint32_t segment_count;
};

// Their place depends on the version, but the agent's own show it.
template <typename Fields>
const Fields& PrivateFieldsOf(const link_map& map) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(FindOnce([] {
    const uintptr_t own = reinterpret_cast<uintptr_t>(&__ehdr_start) + __ehdr_start.e_phoff;
    uintptr_t at = sizeof(link_map);
    while (Load(reinterpret_cast<uintptr_t>(&AgentMap()) + at) != own) at += sizeof at;
    return Definition{reinterpret_cast<void*>(at)};
  }));
  return *reinterpret_cast<const Fields*>(reinterpret_cast<uintptr_t>(&map) + offset);
}

wire::elf::DynamicSection DynamicSectionOf(const link_map& map) {
  return wire::elf::ReadDynamicSection(
      kMemory, reinterpret_cast<uintptr_t>(map.l_ld), map.l_ld != nullptr ? UINT64_MAX : 0,
      [bias = map.l_addr](uint64_t value) { return value < bias ? value + bias : value; });
}

std::span<const Elf64_Rela> RelocationsAt(uintptr_t address, size_t bytes) {
  return {reinterpret_cast<const Elf64_Rela*>(address), bytes / sizeof(Elf64_Rela)};
}

int FindInIndex(void* address, dl_find_object* found) noexcept {
  found->dlfo_link_map =
      const_cast<link_map*>(IndexedModuleAt(reinterpret_cast<uintptr_t>(address)));
  return found->dlfo_link_map != nullptr ? 0 : -1;
}

decltype(&FindInIndex) ObjectFinder() {
  return reinterpret_cast<decltype(&FindInIndex)>(FindOnce([] {
    void* own = FindDefinition("_dl_find_object", LoaderList().r_map).address;
    return Definition{own != nullptr ? own : reinterpret_cast<void*>(FindInIndex)};
  }));
}

}  // namespace

LoadedObject::LoadedObject(const link_map& map) : map_(&map), dynamic_(DynamicSectionOf(map)) {}

Elf64_Sym* LoadedObject::Matching(size_t index, const char* name, bool is_variable) const {
  Elf64_Sym& symbol = SymbolAt(index);
  const unsigned type = ELF64_ST_TYPE(symbol.st_info);
  const bool matches =
      symbol.st_shndx != SHN_UNDEF &&
      (is_variable ? type == STT_OBJECT : type == STT_FUNC || type == STT_GNU_IFUNC) &&
      std::strcmp(StringAt(symbol.st_name), name) == 0;
  return matches ? &symbol : nullptr;
}

Elf64_Sym* LoadedObject::Find(const char* name, bool is_variable) const {
  // glibc's debugging allocator has only versions that are not the default.
  constexpr uint16_t kNotDefault = 0x8000;
  const auto* versions = reinterpret_cast<const uint16_t*>(dynamic_.versions);
  Elf64_Sym* found = nullptr;
  const auto is_final = [&](size_t index) {
    Elf64_Sym* symbol = Matching(index, name, is_variable);
    if (symbol != nullptr) found = symbol;
    return symbol != nullptr && (versions == nullptr || (versions[index] & kNotDefault) == 0);
  };
  if (!wire::elf::SearchGnuHash(kMemory, dynamic_, name, is_final))
    wire::elf::SearchOldHash(kMemory, dynamic_, is_final);
  return found;
}

Elf64_Sym* LoadedObject::FindTwin(const Elf64_Sym& function) const {
  const char* name = StringAt(function.st_name);
  Elf64_Sym* found = nullptr;
  const auto is_twin = [&](size_t index) {
    Elf64_Sym* symbol = Matching(index, name, /*is_variable=*/false);
    if (symbol != nullptr && symbol != &function && symbol->st_value == function.st_value)
      found = symbol;
    return found != nullptr;
  };
  wire::elf::SearchGnuHash(kMemory, dynamic_, name, is_twin);
  return found;
}

void* LoadedObject::AddressOf(const Elf64_Sym& symbol) const {
  void* address = reinterpret_cast<void*>(bias() + symbol.st_value);
  const bool is_resolver = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC;
  return is_resolver ? reinterpret_cast<void* (*)(uint64_t)>(address)(/*features=*/0) : address;
}

bool LoadedObject::Imports(const char* name) const {
  const auto is_for_it = [&](const Elf64_Rela& relocation) {
    return SymbolOf(relocation).st_shndx == SHN_UNDEF && std::strcmp(NameOf(relocation), name) == 0;
  };
  return std::ranges::any_of(call_relocations(), is_for_it) ||
         std::ranges::any_of(relocations(), is_for_it);
}

bool LoadedObject::is_new() const {
  if (!NeedsModuleIndex()) return !is_relocated();
  return !CameWithProgram(*map_) && PrivateFieldsOf<GlibcFields>(*map_).is_relocated == 0;
}

bool LoadedObject::is_relocated() const {
  if (!NeedsModuleIndex()) return ModuleAt(reinterpret_cast<uintptr_t>(map_->l_ld)) == map_;
  // The loader says "relocated" before it has protected the pages.
  return IsMusl() || CameWithProgram(*map_) ||
         PrivateFieldsOf<GlibcFields>(*map_).has_begun_constructors != 0;
}

const char* LoadedObject::NameOf(const Elf64_Rela& relocation) const {
  return StringAt(SymbolOf(relocation).st_name);
}

std::span<const Elf64_Rela> LoadedObject::relocations() const {
  return RelocationsAt(dynamic_.relocations, dynamic_.relocation_bytes)
      .subspan(dynamic_.relative_relocations);
}

std::span<const Elf64_Rela> LoadedObject::call_relocations() const {
  return RelocationsAt(dynamic_.call_relocations, dynamic_.call_relocation_bytes);
}

std::string_view LoadedObject::library_name() const {
  return dynamic_.library_name && dynamic_.strings != 0 ? StringAt(*dynamic_.library_name) : "";
}

// Tools that rewrite a binary move its program headers, so only the loader knows where they are.
std::span<const Elf64_Phdr> LoadedObject::segments() const {
  const auto table = [](const auto& fields) {
    return std::span(fields.segments, fields.segment_count);
  };
  return IsMusl() ? table(PrivateFieldsOf<MuslFields>(*map_))
                  : table(PrivateFieldsOf<GlibcFields>(*map_));
}

std::pair<uintptr_t, uintptr_t> LoadedObject::extent() const {
  uintptr_t start = UINTPTR_MAX;
  uintptr_t end = 0;
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type != PT_LOAD) continue;
    start = std::min(start, bias() + segment.p_vaddr);
    end = std::max(end, bias() + segment.p_vaddr + segment.p_memsz);
  }
  return {start, end};
}

std::span<const uintptr_t> LoadedObject::relro_words() const {
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    const uintptr_t start = bias() + segment.p_vaddr;
    const uintptr_t first = (start + sizeof start - 1) & ~(sizeof start - 1);
    return {reinterpret_cast<const uintptr_t*>(first),
            (start + segment.p_memsz - first) / sizeof start};
  }
  return {};
}

std::span<const uint8_t> LoadedObject::build_id() const {
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type != PT_NOTE) continue;
    if (const auto id = wire::elf::FindBuildId(kMemory, segment, bias() + segment.p_vaddr))
      return {reinterpret_cast<const uint8_t*>(id->address), id->bytes};
  }
  return {};
}

const link_map& AgentMap() {
  return *static_cast<const link_map*>(FindOnce([] {
    // The list below is only of the first namespace, and another thread may be changing it.
    const link_map* known =
        NeedsModuleIndex() ? nullptr : ModuleAt(reinterpret_cast<uintptr_t>(_DYNAMIC));
    if (known != nullptr) return Definition{const_cast<link_map*>(known)};
    link_map* map = LoaderList().r_map;
    while (map->l_ld != _DYNAMIC) map = map->l_next;
    return Definition{map};
  }));
}

// These are remembered, since the way to them may lead through libraries that come and go.
const link_map& ExecutableMap() {
  return *static_cast<const link_map*>(FindOnce([] {
    link_map* map = const_cast<link_map*>(&AgentMap());
    while (map->l_prev != nullptr) map = map->l_prev;
    return Definition{map};
  }));
}

const link_map* LibcMap() {
  if (IsMusl()) return LoaderMap();
  return static_cast<const link_map*>(FindOnce([] {
    link_map* map = const_cast<link_map*>(&ExecutableMap());
    while (!LoadedObject(*map).library_name().starts_with("libc.so")) map = map->l_next;
    return Definition{map};
  }));
}

const link_map* LoaderMap() {
  return static_cast<const link_map*>(FindOnce([] {
    link_map* map = LoaderList().r_map;
    const auto is_loader = [&] {
      const auto [start, end] = LoadedObject(*map).extent();
      return LoaderList().r_brk >= start && LoaderList().r_brk < end;
    };
    while (!is_loader()) map = map->l_next;
    return Definition{map};
  }));
}

const link_map* ModuleAt(uintptr_t address) {
  dl_find_object found;
  return ObjectFinder()(reinterpret_cast<void*>(address), &found) == 0 ? found.dlfo_link_map
                                                                       : nullptr;
}

bool NeedsModuleIndex() { return ObjectFinder() == FindInIndex; }

const void* FindGlobal(const char* name) {
  for (const link_map* map = &ExecutableMap(); map != nullptr; map = map->l_next) {
    const LoadedObject object(*map);
    if (const Elf64_Sym* symbol = object.Find(name, /*is_variable=*/true))
      return object.AddressOf(*symbol);
  }
  return nullptr;
}

bool ExportsHooks() { return LoadedObject(AgentMap()).FindFunction("malloc") != nullptr; }

const link_map* FirstBehindHooks() { return ExportsHooks() ? AgentMap().l_next : &ExecutableMap(); }

Definition FindDefinition(const char* name, const link_map* first) {
  for (const link_map* map = first; map != nullptr; map = map->l_next) {
    const LoadedObject object(*map);
    if (const Elf64_Sym* symbol = object.FindFunction(name))
      return {OriginalOf(object.AddressOf(*symbol)), map};
  }
  return {};
}

}  // namespace dowse::agent
