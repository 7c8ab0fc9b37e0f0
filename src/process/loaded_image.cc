#include "process/loaded_image.h"

#include <algorithm>
#include <cstring>

namespace dowse::process {
namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr uint32_t kLongestChain = 4096;
constexpr uint64_t kMostDynamicBytes = 64 << 10;
constexpr uint64_t kMostCodeBytes = 16 << 20;

struct GnuHashHeader {
  uint32_t buckets;
  uint32_t first_symbol;
  uint32_t filter_words;
  uint32_t filter_shift;
};

uint32_t GnuHashOf(const std::string& name) {
  uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  return hash;
}

}  // namespace

std::optional<LoadedImage> LoadedImage::At(const Memory& memory, uint64_t start) {
  const auto header = memory.Read<Elf64_Ehdr>(start);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_ident[EI_CLASS] != ELFCLASS64)
    return std::nullopt;
  LoadedImage image;
  Elf64_Phdr dynamic{};
  for (uint64_t index = 0; index < header->e_phnum; ++index) {
    const auto segment =
        memory.Read<Elf64_Phdr>(start + header->e_phoff + index * sizeof(Elf64_Phdr));
    if (!segment) return std::nullopt;
    if (segment->p_type == PT_DYNAMIC) dynamic = *segment;
    if (segment->p_type != PT_LOAD) continue;
    if (image.range_.end == 0) image.bias_ = start - segment->p_vaddr / kPageBytes * kPageBytes;
    const AddressRange loaded{image.bias_ + segment->p_vaddr,
                              image.bias_ + segment->p_vaddr + segment->p_memsz};
    image.range_ = {start, loaded.end};
    if ((segment->p_flags & PF_X) != 0) image.code_ = loaded;
  }
  image.ReadDynamicSection(memory, dynamic);
  return image;
}

void LoadedImage::ReadDynamicSection(const Memory& memory, const Elf64_Phdr& segment) {
  const std::string bytes =
      memory.ReadUpTo(bias_ + segment.p_vaddr, std::min(segment.p_memsz, kMostDynamicBytes));
  for (size_t at = 0; at + sizeof(Elf64_Dyn) <= bytes.size(); at += sizeof(Elf64_Dyn)) {
    Elf64_Dyn entry;
    std::memcpy(&entry, &bytes[at], sizeof entry);
    // The loader relocates these where it can write to them.
    const uint64_t address = entry.d_un.d_ptr + (range_.Contains(entry.d_un.d_ptr) ? 0 : bias_);
    if (entry.d_tag == DT_SYMTAB) symbols_ = address;
    if (entry.d_tag == DT_STRTAB) strings_ = address;
    if (entry.d_tag == DT_GNU_HASH) gnu_hash_ = address;
  }
}

std::optional<AddressRange> LoadedImage::FindFunction(const Memory& memory,
                                                      const std::string& name) const {
  const auto table = memory.Read<GnuHashHeader>(gnu_hash_);
  if (!table || table->buckets == 0) return std::nullopt;
  const uint32_t hash = GnuHashOf(name);
  const uint64_t buckets = gnu_hash_ + sizeof *table + uint64_t{table->filter_words} * 8;
  const uint64_t chains = buckets + uint64_t{table->buckets} * 4;
  const uint64_t first =
      memory.Read<uint32_t>(buckets + uint64_t{hash % table->buckets} * 4).value_or(0);
  for (uint64_t index = first; first != 0 && index < first + kLongestChain; ++index) {
    const auto symbol = memory.Read<Elf64_Sym>(symbols_ + index * sizeof(Elf64_Sym));
    if (symbol && symbol->st_shndx != SHN_UNDEF &&
        memory.ReadUpTo(strings_ + symbol->st_name, name.size() + 1) == name + '\0')
      return AddressRange{bias_ + symbol->st_value, bias_ + symbol->st_value + symbol->st_size};
    const uint32_t link =
        memory.Read<uint32_t>(chains + (index - table->first_symbol) * 4).value_or(1);
    if ((link & 1U) != 0) break;
  }
  return std::nullopt;
}

uint64_t LoadedImage::FindCode(const Memory& memory, std::string_view bytes) const {
  constexpr uint64_t kStep = 64 << 10;
  for (uint64_t at = code_.start; at < std::min(code_.end, code_.start + kMostCodeBytes);
       at += kStep) {
    const size_t found =
        memory.ReadUpTo(at, std::min(kStep + bytes.size(), code_.end - at)).find(bytes);
    if (found != std::string::npos) return at + found;
  }
  return 0;
}

}  // namespace dowse::process
