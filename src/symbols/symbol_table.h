// The functions in a binary's symbol table, which names the code that has no DWARF.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <elfutils/libdwfl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/location.h"
#include "symbols/range_index.h"

namespace dowse::symbols {

class SymbolTable {
 public:
  // The module must outlive this.
  void Read(Dwfl_Module* module);

  // Empty if no symbol covers the address.
  std::string NameAt(uint64_t address) const;

  // Also tells namesakes apart: a static function gets its source file, and a Rust closure a
  // number.
  std::optional<Location> Describe(uint64_t address);

  uint64_t held_bytes() const;

 private:
  struct Symbol {
    const char* name;
    const char* file;  // Of a local symbol, or empty.
    uint64_t address;
  };

  const Symbol* Find(uint64_t address) const;
  const std::vector<const Symbol*>& NamesakesOf(std::string_view key);

  std::vector<Symbol> symbols_;
  RangeIndex<uint32_t> ranges_;
  // By address. Made on first use, and without the names that cannot be shared.
  absl::flat_hash_map<std::string_view, std::vector<const Symbol*>> namesakes_;
};

}  // namespace dowse::symbols
