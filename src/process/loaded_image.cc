#include "process/loaded_image.h"

#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "arch/pages.h"

namespace dowse::process {
namespace {

constexpr uint64_t kMostDynamicBytes = 64 << 10;
constexpr uint64_t kMostCodeBytes = 512 << 20;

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

// The kernel's copy, which the loader does not adjust.
std::optional<uint64_t> AuxiliaryValue(const std::string& vector, uint64_t type) {
  Elf64_auxv_t entry;
  for (size_t at = 0; at + sizeof entry <= vector.size(); at += sizeof entry) {
    std::memcpy(&entry, &vector[at], sizeof entry);
    if (entry.a_type == type) return entry.a_un.a_val;
  }
  return std::nullopt;
}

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

std::optional<MappedFile> ProgramBehindLoader(pid_t pid) {
  // The kernel has loaded no interpreter, so the file that it started is static or the loader.
  const std::string vector = ReadFile(fmt::format("/proc/{}/auxv", pid));
  if (AuxiliaryValue(vector, AT_BASE) != 0) return std::nullopt;
  const Memory memory(pid);
  const auto loader = LoadedImage::At(
      memory, AuxiliaryValue(vector, AT_PHDR).value_or(0) / kPageBytes * kPageBytes);
  const auto symbol = loader ? loader->FindFunction(memory, "_r_debug") : std::nullopt;
  const auto debug = symbol ? memory.Read<r_debug>(symbol->start) : std::nullopt;
  const auto first =
      debug ? memory.Read<link_map>(reinterpret_cast<uint64_t>(debug->r_map)) : std::nullopt;
  return first ? FileMappedAt(pid, reinterpret_cast<uint64_t>(first->l_ld)) : std::nullopt;
}

UniqueFd OpenProgramBehindLoader(pid_t pid) {
  const auto program = ProgramBehindLoader(pid);
  if (!program) return {};
  UniqueFd file = OpenRegularFile(program->link);
  if (file.valid() || program->deleted) return file;
  return OpenRegularFile(fmt::format("/proc/{}/root{}", pid, program->path));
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
