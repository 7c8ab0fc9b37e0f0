// An executable or library, held open so that it outlives its process and its name.
#pragma once

#include <libelf.h>
#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/files.h"

namespace dowse::elf {

using ElfHandle = std::unique_ptr<Elf, decltype(&elf_end)>;

// Immutable, so threads may share it. Each opens its own handle.
class Binary {
 public:
  // Null unless the file is 64-bit ELF. `path` is where to look for its debug files.
  static std::shared_ptr<const Binary> Open(UniqueFd fd, std::string path);

  // Reads rather than maps, so a file that is cut short under us gives an error, not SIGBUS.
  ElfHandle OpenHandle() const;

  // The address at which the file was linked to have this byte.
  std::optional<uint64_t> AddressAt(uint64_t offset) const;

  // False if the file was overwritten in place, when its contents no longer describe the program.
  bool Unchanged() const;

  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }
  const std::string& build_id() const { return build_id_; }
  uint64_t first_address() const { return first_address_; }
  uint64_t loaded_bytes() const { return loaded_bytes_; }

 private:
  UniqueFd fd_;
  std::string path_;
  std::string build_id_;
  uint64_t first_address_ = 0;
  uint64_t loaded_bytes_ = 0;
  struct stat status_ {};
};

// Equal for two descriptors of one unchanged file.
std::string FileIdentity(int fd);

}  // namespace dowse::elf
