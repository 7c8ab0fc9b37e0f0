#include "elf/binary.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>

#include <algorithm>
#include <utility>

namespace dowse::elf {

std::shared_ptr<const Binary> Binary::Open(UniqueFd fd, std::string path) {
  auto binary = std::make_shared<Binary>();
  binary->fd_ = std::move(fd);
  binary->path_ = std::move(path);
  if (fstat(binary->fd(), &binary->status_) != 0) return nullptr;
  const ElfHandle elf = binary->OpenHandle();
  if (elf == nullptr || gelf_getclass(elf.get()) != ELFCLASS64) return nullptr;

  const void* build_id = nullptr;
  if (const ssize_t length = dwelf_elf_gnu_build_id(elf.get(), &build_id); length > 0) {
    binary->build_id_.assign(static_cast<const char*>(build_id), length);
  }
  uint64_t low = UINT64_MAX;
  uint64_t high = 0;
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type != PT_LOAD) continue;
    low = std::min(low, segment.p_vaddr);
    high = std::max(high, segment.p_vaddr + segment.p_memsz);
  }
  binary->first_address_ = low;
  binary->loaded_bytes_ = high > low ? high - low : 0;
  return binary;
}

ElfHandle Binary::OpenHandle() const {
  [[maybe_unused]] static const unsigned kVersion = elf_version(EV_CURRENT);
  return {elf_begin(fd(), ELF_C_READ, nullptr), elf_end};
}

std::optional<uint64_t> Binary::AddressAt(uint64_t offset) const {
  const ElfHandle elf = OpenHandle();
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
      return offset - segment.p_offset + segment.p_vaddr;
  }
  return std::nullopt;
}

bool Binary::Unchanged() const {
  struct stat now {};
  return fstat(fd(), &now) == 0 && now.st_size == status_.st_size &&
         now.st_mtim.tv_sec == status_.st_mtim.tv_sec &&
         now.st_mtim.tv_nsec == status_.st_mtim.tv_nsec;
}

std::string FileIdentity(int fd) {
  struct stat status {};
  fstat(fd, &status);
  return fmt::format("{}:{}:{}:{}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

}  // namespace dowse::elf
