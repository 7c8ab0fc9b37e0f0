// What the export and the import agree on, besides the frames.
#pragma once

#include <cstdint>
#include <string_view>

#include "sysprof/frame.h"

namespace dowse::formats::sysprof {

namespace layout = wire::sysprof;

// An embedded file of these, sorted and ended by one of zeros, and then their strings.
inline constexpr std::string_view kSymbolsFile = "__symbols__";
struct Symbol {
  uint64_t begin;
  uint64_t end;  // Inclusive in 3.46, and exclusive since.
  uint32_t pid;
  uint32_t name;  // Both are offsets into the file.
  uint32_t library;
  uint32_t padding;
};

// What an export adds of its own.
inline constexpr std::string_view kVersionKey = "dowse.version";
inline constexpr std::string_view kNoteKey = "dowse.note";
inline constexpr std::string_view kWarningDomain = "dowse.warning";
inline constexpr std::string_view kExtrasFile = "dowse.extras";

// Between the made-up addresses of calls. An end of one past an address then suits every version.
constexpr uint64_t StrideOf(uint64_t address) { return address >= layout::kJitAddresses ? 1 : 4; }

// Above these bits, a block's address is its cell's number, from one.
inline constexpr unsigned kCellShift = 28;

}  // namespace dowse::formats::sysprof
