#include "agent/loaded_object.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <cstring>

#include "agent/next_function.h"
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

}  // namespace

LoadedObject::LoadedObject(const link_map& map) : map_(&map) {
  const Elf64_Rela* relocations = nullptr;
  const Elf64_Rela* calls = nullptr;
  size_t relocation_bytes = 0;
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
  relocations_ = {relocations, relocation_bytes / sizeof(Elf64_Rela)};
  call_relocations_ = {calls, call_bytes / sizeof(Elf64_Rela)};
}

Elf64_Sym* LoadedObject::Matching(uint32_t index, const char* name) const {
  constexpr uint16_t kSupersededVersion = 0x8000;
  Elf64_Sym& symbol = symbols_[index];
  const unsigned type = ELF64_ST_TYPE(symbol.st_info);
  const bool matches = symbol.st_shndx != SHN_UNDEF &&
                       (type == STT_FUNC || type == STT_GNU_IFUNC) &&
                       (versions_ == nullptr || (versions_[index] & kSupersededVersion) == 0) &&
                       SameText(strings_ + symbol.st_name, name);
  return matches ? &symbol : nullptr;
}

Elf64_Sym* LoadedObject::FindFunction(const char* name) const {
  if (gnu_hash_ != nullptr && gnu_hash_[0] != 0) {
    uint32_t hash = 5381;
    for (const char* letter = name; *letter != '\0'; ++letter) {
      hash = hash * 33 + static_cast<uint8_t>(*letter);
    }
    const uint32_t* buckets = gnu_hash_ + 4 + size_t{2} * gnu_hash_[2];
    const uint32_t* hashes = buckets + gnu_hash_[0] - gnu_hash_[1];
    for (uint32_t index = buckets[hash % gnu_hash_[0]]; index != 0; ++index) {
      if ((hashes[index] ^ hash) <= 1) {
        if (Elf64_Sym* symbol = Matching(index, name)) return symbol;
      }
      if ((hashes[index] & 1U) != 0) break;
    }
  } else if (old_hash_ != nullptr) {
    for (uint32_t index = 1; index < old_hash_[1]; ++index) {
      if (Elf64_Sym* symbol = Matching(index, name)) return symbol;
    }
  }
  return nullptr;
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
  if (_dl_find_object(map_->l_ld, &found) != 0) return {};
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
  dl_find_object found;
  _dl_find_object(reinterpret_cast<void*>(&AgentMap), &found);
  return *found.dlfo_link_map;
}

const link_map& ExecutableMap() {
  const link_map* map = &AgentMap();
  while (map->l_prev != nullptr) map = map->l_prev;
  return *map;
}

const link_map* LibcMap() {
  const link_map* map = &ExecutableMap();
  while (!LoadedObject(*map).library_name().starts_with("libc.so")) map = map->l_next;
  return map;
}

Definition FindDefinition(const char* name, const link_map* first) {
  for (const link_map* map = first; map != nullptr; map = map->l_next) {
    const LoadedObject object(*map);
    if (const Elf64_Sym* symbol = object.FindFunction(name))
      return {object.AddressOf(*symbol), map};
  }
  return {};
}

}  // namespace dowse::agent
