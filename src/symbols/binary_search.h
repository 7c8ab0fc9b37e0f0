// Finds a binary, or its debug file, long after the program ran and perhaps on another machine.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <vector>

#include "elf/binary.h"

namespace dowse::symbols {

class BinarySearch {
 public:
  // Every ELF file below the directories is a candidate, whatever its name.
  explicit BinarySearch(std::vector<std::string> directories);

  // All the files with this build id: below the directories, at `path`, in the system's debug
  // directory or on a debuginfod server.
  std::vector<std::shared_ptr<const elf::Binary>> Find(const std::string& build_id,
                                                       const std::string& path) const;

 private:
  std::vector<std::string> directories_;
  absl::flat_hash_map<std::string, std::vector<std::string>> paths_by_build_id_;
};

}  // namespace dowse::symbols
