#include "agent/linking/loaded_object.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <cstring>

#include "agent/linking/next_function.h"
#include "agent/linking/redirects.h"
#include "agent/system.h"

namespace dowse::agent {
namespace {

bool SameText(const char* left, const char* right) { return std::strcmp(left, right) == 0; }

template <typename T>
T* TableAt(const link_map& map, const Elf64_Dyn& entry) {
  // The loader relocates these entries in place, unless they are read-only.
  const uintptr_t address = entry.d_un.d_ptr;
  return reinterpret_cast<T*>(address < map.l_addr ? address + map.l_addr : address);
}

void* ObjectFinder() {
  return FindOnce([] { return FindDefinition("_dl_find_object", _r_debug.r_map); });
}

bool FindObject(void* address, dl_find_object& found) {
  const auto find = reinterpret_cast<decltype(&_dl_find_object)>(ObjectFinder());
  return find != nullptr && find(address, &found) == 0;
}

}  // namespace

LoadedObject::LoadedObject(const link_map& map) : map_(&map) {
  const Elf64_Rela* relocations = nullptr;
  const Elf64_Rela* calls = nullptr;
  size_t relocation_bytes = 0;
  size_t without_symbols = 0;  // These come first, and are most.
  size_t call_bytes = 0;
  const Elf64_Dyn* name = nullptr;
  for (const Elf64_Dyn* entry = map.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    switch (entry->d_tag) {
      case DT_SYMTAB:
        symbols_ = TableAt<Elf64_Sym>(map, *entry);
        break;
      case DT_STRTAB:
        strings_ = TableAt<char>(map, *entry);
        break;
      case DT_VERSYM:
        versions_ = TableAt<uint16_t>(map, *entry);
        break;
      case DT_GNU_HASH:
        gnu_hash_ = TableAt<uint32_t>(map, *entry);
        break;
      case DT_HASH:
        old_hash_ = TableAt<uint32_t>(map, *entry);
        break;
      case DT_RELA:
        relocations = TableAt<Elf64_Rela>(map, *entry);
        break;
      case DT_JMPREL:
        calls = TableAt<Elf64_Rela>(map, *entry);
        break;
      case DT_RELASZ:
        relocation_bytes = entry->d_un.d_val;
        break;
      case DT_RELACOUNT:
        without_symbols = entry->d_un.d_val;
        break;
      case DT_PLTRELSZ:
        call_bytes = entry->d_un.d_val;
        break;
      case DT_SONAME:
        name = entry;
        break;
      default:
        break;
    }
  }
  if (name != nullptr && strings_ != nullptr) library_name_ = strings_ + name->d_un.d_val;
  relocations_ = {relocations + without_symbols,
                  relocation_bytes / sizeof(Elf64_Rela) - without_symbols};
  call_relocations_ = {calls, call_bytes / sizeof(Elf64_Rela)};
}

Elf64_Sym* LoadedObject::Matching(uint32_t index, const char* name, bool is_variable) const {
  Elf64_Sym& symbol = symbols_[index];
  const unsigned type = ELF64_ST_TYPE(symbol.st_info);
  const bool matches =
      symbol.st_shndx != SHN_UNDEF &&
      (is_variable ? type == STT_OBJECT : type == STT_FUNC || type == STT_GNU_IFUNC) &&

      SameText(strings_ + symbol.st_name, name);
  return matches ? &symbol : nullptr;
}

Elf64_Sym* LoadedObject::Find(const char* name, bool is_variable) const {
  // glibc's debugging allocator has only versions that are not the default.
  constexpr uint16_t kNotDefault = 0x8000;
  Elf64_Sym* found = nullptr;
  const auto is_final = [&](uint32_t index) {
    Elf64_Sym* symbol = Matching(index, name, is_variable);
    if (symbol != nullptr) found = symbol;
    return symbol != nullptr && (versions_ == nullptr || (versions_[index] & kNotDefault) == 0);
  };
  if (gnu_hash_ != nullptr && gnu_hash_[0] != 0) {
    uint32_t hash = 5381;
    for (const char* letter = name; *letter != '\0'; ++letter) {
      hash = hash * 33 + static_cast<uint8_t>(*letter);
    }
    const uint32_t* buckets = gnu_hash_ + 4 + size_t{2} * gnu_hash_[2];
    const uint32_t* hashes = buckets + gnu_hash_[0] - gnu_hash_[1];
    for (uint32_t index = buckets[hash % gnu_hash_[0]]; index != 0; ++index) {
      if (((hashes[index] ^ hash) <= 1 && is_final(index)) || (hashes[index] & 1U) != 0) break;
    }
  } else if (old_hash_ != nullptr) {
    for (uint32_t index = 1; index < old_hash_[1]; ++index) {
      if (is_final(index)) break;
    }
  }
  return found;
}

void* LoadedObject::AddressOf(const Elf64_Sym& symbol) const {
  void* address = reinterpret_cast<void*>(bias() + symbol.st_value);
  const bool is_resolver = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC;
  return is_resolver ? reinterpret_cast<void* (*)()>(address)() : address;
}

const char* LoadedObject::NameOf(const Elf64_Rela& relocation) const {
  return strings_ + symbols_[ELF64_R_SYM(relocation.r_info)].st_name;
}

std::span<const Elf64_Phdr> LoadedObject::segments() const {
  if (map_ == &ExecutableMap()) {
    return {reinterpret_cast<const Elf64_Phdr*>(DOWSE_LIBC(getauxval)(AT_PHDR)),
            DOWSE_LIBC(getauxval)(AT_PHNUM)};
  }
  dl_find_object found;
  if (!FindObject(map_->l_ld, found)) return {};
  const auto* header = static_cast<const Elf64_Ehdr*>(found.dlfo_map_start);
  if (std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > kPageBytes) {
    return {};
  }
  const auto table = reinterpret_cast<uintptr_t>(header) + header->e_phoff;
  return {reinterpret_cast<const Elf64_Phdr*>(table), header->e_phnum};
}

std::span<const uint8_t> LoadedObject::build_id() const {
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type != PT_NOTE) continue;
    const uintptr_t slack = segment.p_align == 8 ? 7 : 3;
    uintptr_t note = bias() + segment.p_vaddr;
    for (const uintptr_t end = note + segment.p_filesz; note + sizeof(Elf64_Nhdr) < end;) {
      const auto header = Load<Elf64_Nhdr>(note);
      const uintptr_t name = note + sizeof header;
      const uintptr_t value = (name + header.n_namesz + slack) & ~slack;
      if (value + header.n_descsz > end) break;
      if (header.n_type == NT_GNU_BUILD_ID && header.n_namesz == sizeof ELF_NOTE_GNU &&
          SameText(reinterpret_cast<const char*>(name), ELF_NOTE_GNU)) {
        return {reinterpret_cast<const uint8_t*>(value), header.n_descsz};
      }
      note = (value + header.n_descsz + slack) & ~slack;
    }
  }
  return {};
}

const link_map& AgentMap() {
  return *static_cast<const link_map*>(FindOnce([] {
    // The list below is only of the first namespace, and another thread may be changing it.
    if (dl_find_object found; FindObject(_DYNAMIC, found)) return Definition{found.dlfo_link_map};
    link_map* map = _r_debug.r_map;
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
  return static_cast<const link_map*>(FindOnce([] {
    link_map* map = const_cast<link_map*>(&ExecutableMap());
    while (!LoadedObject(*map).library_name().starts_with("libc.so")) map = map->l_next;
    return Definition{map};
  }));
}

const link_map* LoaderMap() { return ModuleAt(_r_debug.r_brk); }

const link_map* ModuleAt(uintptr_t address) {
  dl_find_object found;
  return FindObject(reinterpret_cast<void*>(address), found) ? found.dlfo_link_map : nullptr;
}

bool CanFindModules() { return ObjectFinder() != nullptr; }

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
