// The files that another process has mapped, also when they have lost their names.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace dowse::process {

struct Region {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  std::string path;  // Empty unless it is a file's.
  uint64_t inode = 0;
  bool is_code = false;
  bool is_readable = false;
  bool is_vdso = false;
  bool is_main_stack = false;
};

std::vector<Region> RegionsOf(pid_t pid);

struct MappedFile {
  std::string path;  // As the process sees it.
  std::string link;  // Reaches the very file that is mapped, but only with privilege.
  bool deleted = false;
};

std::optional<MappedFile> FileMappedAt(pid_t pid, uint64_t address);

// The last name that the file had.
std::string PathOf(int fd);

// Rebuilds an ELF file from the segments that are loaded at `start`. That is enough to unwind by,
// and to name exported functions. Invalid on failure.
UniqueFd CopyLoadedImage(pid_t pid, uint64_t start, uint64_t bias);

}  // namespace dowse::process
