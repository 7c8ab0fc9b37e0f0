// Reads ELF structures where libelf cannot: in the agent, after vfork, and in another process.
//
// Nothing here allocates. Bytes come from a *source*, whose `Read<T>(address)` gives an optional T.
#pragma once

#include <elf.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "arch/load.h"

namespace dowse::wire::elf {

// The source for what the loader has mapped into this very process.
struct OwnMemory {
  template <typename T>
  std::optional<T> Read(uint64_t address) const {
    return arch::Load<T>(address);
  }
};

// The source for bytes that were copied from `start`.
struct CopiedBytes {
  uint64_t start;
  std::string_view bytes;

  template <typename T>
  std::optional<T> Read(uint64_t address) const {
    if (bytes.size() < sizeof(T) || address - start > bytes.size() - sizeof(T)) return std::nullopt;
    return arch::Load<T>(reinterpret_cast<uintptr_t>(&bytes[address - start]));
  }
};

inline bool HasMagic(const Elf64_Ehdr& header) {
  return header.e_ident[EI_MAG0] == ELFMAG0 && header.e_ident[EI_MAG1] == ELFMAG1 &&
         header.e_ident[EI_MAG2] == ELFMAG2 && header.e_ident[EI_MAG3] == ELFMAG3;
}

inline bool Is64Bit(const Elf64_Ehdr& header) { return header.e_ident[EI_CLASS] == ELFCLASS64; }

// From the header's first byte. The last is also where the table of segments ends.
inline uint64_t SegmentOffset(const Elf64_Ehdr& header, size_t index) {
  return header.e_phoff + index * sizeof(Elf64_Phdr);
}

// Of several, the last. Null if there is none.
inline const Elf64_Phdr* CodeSegment(std::span<const Elf64_Phdr> segments) {
  const Elf64_Phdr* code = nullptr;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) code = &segment;
  }
  return code;
}

// Where its tables are. Zero for those that it lacks.
struct DynamicSection {
  uint64_t symbols = 0;
  uint64_t strings = 0;
  uint64_t versions = 0;
  uint64_t gnu_hash = 0;
  uint64_t old_hash = 0;
  uint64_t relocations = 0;
  uint64_t relocation_bytes = 0;
  uint64_t relative_relocations = 0;  // A count. These have no symbol, come first, and are most.
  uint64_t call_relocations = 0;
  uint64_t call_relocation_bytes = 0;
  std::optional<uint64_t> library_name;  // An offset into `strings`.
};

// The loader relocates the section's pointers in place, unless they are read-only. `locate` turns
// either kind into an address.
template <typename Source, typename Locate>
DynamicSection ReadDynamicSection(const Source& source, uint64_t start, uint64_t most_bytes,
                                  Locate locate) {
  DynamicSection section;
  for (uint64_t at = 0; at < most_bytes; at += sizeof(Elf64_Dyn)) {
    const auto entry = source.template Read<Elf64_Dyn>(start + at);
    if (!entry || entry->d_tag == DT_NULL) break;
    const uint64_t value = entry->d_un.d_val;
    switch (entry->d_tag) {
      case DT_SYMTAB:
        section.symbols = locate(value);
        break;
      case DT_STRTAB:
        section.strings = locate(value);
        break;
      case DT_VERSYM:
        section.versions = locate(value);
        break;
      case DT_GNU_HASH:
        section.gnu_hash = locate(value);
        break;
      case DT_HASH:
        section.old_hash = locate(value);
        break;
      case DT_RELA:
        section.relocations = locate(value);
        break;
      case DT_RELASZ:
        section.relocation_bytes = value;
        break;
      case DT_RELACOUNT:
        section.relative_relocations = value;
        break;
      case DT_JMPREL:
        section.call_relocations = locate(value);
        break;
      case DT_PLTRELSZ:
        section.call_relocation_bytes = value;
        break;
      case DT_SONAME:
        section.library_name = value;
        break;
      default:
        break;
    }
  }
  return section;
}

// Calls `is_wanted` with the index of each symbol that may have this name, until it returns true.
// Returns false if there is no GNU hash table to search.
template <typename Source, typename IsWanted>
bool SearchGnuHash(const Source& source, const DynamicSection& section, const char* name,
                   IsWanted is_wanted) {
  constexpr uint64_t kLongestChain = 4096;
  struct Header {
    uint32_t buckets;
    uint32_t first_symbol;
    uint32_t filter_words;
    uint32_t filter_shift;
  };
  if (section.gnu_hash == 0) return false;
  const auto table = source.template Read<Header>(section.gnu_hash);
  if (!table || table->buckets == 0) return false;
  uint32_t hash = 5381;
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<uint8_t>(*name);
  const uint64_t buckets = section.gnu_hash + sizeof *table + uint64_t{table->filter_words} * 8;
  const uint64_t chains = buckets + uint64_t{table->buckets} * 4;
  const uint64_t first =
      source.template Read<uint32_t>(buckets + uint64_t{hash % table->buckets} * 4).value_or(0);
  for (uint64_t index = first; first != 0 && index < first + kLongestChain; ++index) {
    // A link is its symbol's hash, but for the lowest bit, which ends the chain.
    const auto link = source.template Read<uint32_t>(chains + (index - table->first_symbol) * 4);
    if (!link || ((*link ^ hash) <= 1 && is_wanted(index)) || (*link & 1U) != 0) break;
  }
  return true;
}

// As above, with every symbol that the older kind of table counts.
template <typename Source, typename IsWanted>
void SearchOldHash(const Source& source, const DynamicSection& section, IsWanted is_wanted) {
  if (section.old_hash == 0) return;
  const uint32_t count = source.template Read<uint32_t>(section.old_hash + 4).value_or(0);
  for (uint64_t index = 1; index < count; ++index) {
    if (is_wanted(index)) break;
  }
}

struct NoteValue {
  uint64_t address;
  uint64_t bytes;
};

// `segment` is a PT_NOTE, whose notes begin at `start`.
template <typename Source>
std::optional<NoteValue> FindBuildId(const Source& source, const Elf64_Phdr& segment,
                                     uint64_t start) {
  constexpr uint32_t kGnu = 'G' | 'N' << 8U | 'U' << 16U;
  const uint64_t slack = segment.p_align == 8 ? 7 : 3;
  const uint64_t end = start + segment.p_filesz;
  for (uint64_t note = start; note + sizeof(Elf64_Nhdr) < end;) {
    const auto header = source.template Read<Elf64_Nhdr>(note);
    if (!header) break;
    const uint64_t name = note + sizeof *header;
    const uint64_t value = (name + header->n_namesz + slack) & ~slack;
    if (value + header->n_descsz > end) break;
    if (header->n_type == NT_GNU_BUILD_ID && header->n_namesz == sizeof kGnu &&
        source.template Read<uint32_t>(name) == kGnu)
      return NoteValue{value, header->n_descsz};
    note = (value + header->n_descsz + slack) & ~slack;
  }
  return std::nullopt;
}

}  // namespace dowse::wire::elf
