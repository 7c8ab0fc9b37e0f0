// A program or library as another process has loaded it. Its file may since have been replaced.
#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "process/mappings.h"
#include "process/memory.h"
#include "wire/elf_reader.h"

namespace dowse::process {

struct AddressRange {
  uint64_t start = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - start; }
  bool Contains(uint64_t address) const { return address - start < size(); }
};

class LoadedImage {
 public:
  // Nothing unless a 64-bit ELF header lies at `start`.
  static std::optional<LoadedImage> At(const Memory& memory, uint64_t start);

  // A function, or other symbol, that it exports.
  std::optional<AddressRange> FindFunction(const Memory& memory, const std::string& name) const;

  // Zero if its code does not hold these bytes.
  uint64_t FindCode(const Memory& memory, std::string_view bytes) const;

  const AddressRange& range() const { return range_; }
  uint64_t bias() const { return bias_; }

 private:
  AddressRange RangeOf(const Elf64_Phdr& segment) const;
  void ReadDynamicSection(const Memory& memory, AddressRange section);

  AddressRange range_;
  AddressRange code_;
  uint64_t bias_ = 0;
  wire::elf::DynamicSection dynamic_;
};

// From the bytes of /proc/PID/auxv, or of a core's note.
std::optional<uint64_t> AuxiliaryValue(const std::string& vector, uint64_t type);

// For a process that was started as `ld.so ./program`, that program; /proc/PID/exe is the loader.
std::optional<MappedFile> ProgramBehindLoader(pid_t pid);

// Its file, as far as that still has a name or we have the privilege. Otherwise invalid.
UniqueFd OpenProgramBehindLoader(pid_t pid);

// Rebuilds an ELF file from the segments that are loaded at `start`. That is enough to unwind by,
// and to name exported functions. Invalid on failure.
UniqueFd CopyLoadedImage(pid_t pid, uint64_t start, uint64_t bias);

}  // namespace dowse::process
