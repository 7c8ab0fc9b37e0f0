#include "process/loaded_image.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace dowse::process {
namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t kMostDynamicBytes = 64 << 10;
constexpr uint64_t kMostCodeBytes = 16 << 20;

struct Headers {
  Elf64_Ehdr file;
  std::vector<Elf64_Phdr> segments;
};

std::optional<Headers> ReadHeaders(const Memory& memory, uint64_t start) {
  const auto file = memory.Read<Elf64_Ehdr>(start);
  if (!file || !wire::elf::HasMagic(*file) || !wire::elf::Is64Bit(*file) || file->e_phnum == 0)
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
    image.range_ = {start, image.RangeOf(segment).end};
  }
  if (const Elf64_Phdr* code = wire::elf::CodeSegment(headers->segments))
    image.code_ = image.RangeOf(*code);
  image.ReadDynamicSection(memory, image.RangeOf(dynamic));
  return image;
}

AddressRange LoadedImage::RangeOf(const Elf64_Phdr& segment) const {
  return {bias_ + segment.p_vaddr, bias_ + segment.p_vaddr + segment.p_memsz};
}

void LoadedImage::ReadDynamicSection(const Memory& memory, AddressRange section) {
  const std::string bytes =
      memory.ReadUpTo(section.start, std::min(section.size(), kMostDynamicBytes));
  dynamic_ = wire::elf::ReadDynamicSection(
      wire::elf::CopiedBytes{section.start, bytes}, section.start, bytes.size(),
      [this](uint64_t value) { return range_.Contains(value) ? value : value + bias_; });
}

std::optional<AddressRange> LoadedImage::FindFunction(const Memory& memory,
                                                      const std::string& name) const {
  std::optional<AddressRange> found;
  wire::elf::SearchGnuHash(memory, dynamic_, name.c_str(), [&](uint64_t index) {
    const auto symbol = memory.Read<Elf64_Sym>(dynamic_.symbols + index * sizeof(Elf64_Sym));
    if (symbol && symbol->st_shndx != SHN_UNDEF &&
        memory.ReadUpTo(dynamic_.strings + symbol->st_name, name.size() + 1) == name + '\0')
      found = {bias_ + symbol->st_value, bias_ + symbol->st_value + symbol->st_size};
    return found.has_value();
  });
  return found;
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
