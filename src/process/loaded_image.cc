#include "process/loaded_image.h"

#include <sys/mman.h>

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

struct Headers {
  Elf64_Ehdr file;
  std::vector<Elf64_Phdr> segments;
};

std::optional<Headers> ReadHeaders(const Memory& memory, uint64_t start) {
  const auto file = memory.Read<Elf64_Ehdr>(start);
  if (!file || std::memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
      file->e_ident[EI_CLASS] != ELFCLASS64 || file->e_phnum == 0)
    return std::nullopt;
  const size_t size = file->e_phnum * sizeof(Elf64_Phdr);
  const std::string bytes = memory.ReadUpTo(start + file->e_phoff, size);
  if (bytes.size() != size) return std::nullopt;
  Headers headers{*file, std::vector<Elf64_Phdr>(file->e_phnum)};
  std::memcpy(headers.segments.data(), bytes.data(), size);
  return headers;
}

}  // namespace

std::optional<LoadedImage> LoadedImage::At(const Memory& memory, uint64_t start) {
  const auto headers = ReadHeaders(memory, start);
  if (!headers) return std::nullopt;
  LoadedImage image;
  Elf64_Phdr dynamic{};
  for (const Elf64_Phdr& segment : headers->segments) {
    if (segment.p_type == PT_DYNAMIC) dynamic = segment;
    if (segment.p_type != PT_LOAD) continue;
    if (image.range_.end == 0) image.bias_ = start - segment.p_vaddr / kPageBytes * kPageBytes;
    const AddressRange loaded{image.bias_ + segment.p_vaddr,
                              image.bias_ + segment.p_vaddr + segment.p_memsz};
    image.range_ = {start, loaded.end};
    if ((segment.p_flags & PF_X) != 0) image.code_ = loaded;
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

UniqueFd CopyLoadedImage(pid_t pid, uint64_t start, uint64_t bias) {
  constexpr uint64_t kLargestImage = 512 << 20;
  const Memory memory(pid);
  auto headers = ReadHeaders(memory, start);
  if (!headers) return {};
  std::string image(sizeof headers->file, '\0');
  for (const Elf64_Phdr& segment : headers->segments) {
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_offset > kLargestImage || segment.p_filesz > kLargestImage) return {};
    const std::string bytes = memory.ReadUpTo(bias + segment.p_vaddr, segment.p_filesz);
    if (bytes.size() != segment.p_filesz) return {};
    image.resize(std::max(image.size(), segment.p_offset + bytes.size()));
    image.replace(segment.p_offset, bytes.size(), bytes);
  }
  // Sections are not loaded.
  headers->file.e_shoff = headers->file.e_shnum = headers->file.e_shstrndx = 0;
  std::memcpy(image.data(), &headers->file, sizeof headers->file);
  UniqueFd file(memfd_create("dowse-image", MFD_CLOEXEC));
  return WriteAll(file.get(), image) ? std::move(file) : UniqueFd();
}

}  // namespace dowse::process
