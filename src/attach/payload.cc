#include "attach/payload.h"

#include <gelf.h>

#include <algorithm>
#include <cstring>

#include "elf/binary.h"
#include "wire/attach_request.h"

namespace dowse::attach {

Result<Payload> ReadPayload() {
  const std::string path = LibraryPath(wire::kLibraryFileName);
  UniqueFd file = OpenRegularFile(path);
  if (!file.valid()) return SystemError("cannot read the agent {}", path);
  Status damaged = Error("the agent {} is damaged; install dowse again", path);
  const auto binary = elf::Binary::Open(std::move(file), path);
  if (binary == nullptr) return damaged;

  // It is copied while the program is paused, so what the loader does not need is left out.
  const elf::ElfHandle elf = binary->OpenHandle();
  GElf_Ehdr header{};
  gelf_getehdr(elf.get(), &header);
  Payload payload;
  size_t bytes = sizeof header;
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
    bytes = std::max(bytes, segment.p_offset + segment.p_filesz);
    if (segment.p_type == PT_LOAD && header.e_entry - segment.p_vaddr < segment.p_filesz)
      payload.entry_offset = header.e_entry - segment.p_vaddr + segment.p_offset;
  }
  if (bytes > wire::kGateDistance) return damaged;
  payload.bytes.resize(bytes);
  if (pread(binary->fd(), payload.bytes.data(), bytes, 0) != std::ssize(payload.bytes))
    return damaged;
  header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  std::memcpy(payload.bytes.data(), &header, sizeof header);
  return payload;
}

}  // namespace dowse::attach
