// Finds the separate file that has a binary's DWARF, and the one that dwz has shared between files.
//
// libdw's own search ends by asking debuginfod, with no way to leave that out or to limit it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "elf/binary.h"

namespace dowse::symbols {

// What a binary says of its debug file. Any part may be missing.
struct DebugLink {
  std::string build_id;
  std::filesystem::path from;  // The file that has the link.
  std::filesystem::path name;
  uint32_t crc = 0;  // Counts only without a build id.
};

// debuginfod's cache counts as local.
enum class Reach : uint8_t { kLocalFiles, kServers };

// Looks by build id, then by name, then in debuginfod's cache. `directories` come before the
// system's. Null if no file is shown to be the right one.
std::shared_ptr<const elf::Binary> FindDebugFile(const DebugLink& link,
                                                 const std::vector<std::string>& directories,
                                                 Reach reach);

}  // namespace dowse::symbols
