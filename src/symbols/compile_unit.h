// The functions, lines and inlined calls of one DWARF compilation unit.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <string>
#include <vector>

#include "symbols/location.h"
#include "symbols/range_index.h"

namespace dowse::symbols {

class CompileUnit {
 public:
  // With split DWARF, `unit` has the lines and `contents` all else; otherwise they are the same.
  CompileUnit(Dwarf_Die unit, Dwarf_Die contents) : unit_(unit), contents_(contents) {}

  // Innermost first; the last is the function that was not inlined, and `symbol` is its name
  // according to the symbol table, if that has one.
  std::vector<Location> Describe(uint64_t address, const std::string& symbol);

 private:
  struct Scope {
    const char* name;
    uint32_t parent;
  };

  void Index(Dwarf_Die parent, uint32_t scope, int depth);
  std::string NameOf(Dwarf_Die function, const std::string& symbol);
  std::string FullPath(const char* file);
  Location CallSiteOf(Dwarf_Die inlined);

  Dwarf_Die unit_;
  Dwarf_Die contents_;
  bool indexed_ = false;
  RangeIndex<Dwarf_Die> functions_;
  std::vector<Scope> scopes_{{"", 0}};
  absl::flat_hash_map<const void*, uint32_t> scope_of_function_;
};

// Calls visit(start, end) for each range of code that the entry covers.
template <typename Visit>
void ForEachRange(Dwarf_Die& die, Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) visit(start, end);
}

}  // namespace dowse::symbols
