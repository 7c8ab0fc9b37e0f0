#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "elf/binary.h"

namespace dowse::elf {

struct Export {
  uint64_t address;
  uint64_t bytes;
};

// Even a stripped binary has these.
std::optional<Export> FindExport(const Binary& binary, std::string_view name);

}  // namespace dowse::elf
