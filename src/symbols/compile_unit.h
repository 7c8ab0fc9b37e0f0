// The functions, lines and inlined calls of one DWARF compilation unit.
#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "elf/live_code.h"
#include "symbols/function_names.h"
#include "symbols/line_table.h"
#include "symbols/location.h"
#include "symbols/range_index.h"

namespace dowse::symbols {

// What the units of one binary share.
struct DebugInfo {
  explicit DebugInfo(Elf* elf);

  elf::LiveCode code;
  std::string_view line_section;
  FunctionNames names;
};

class CompileUnit {
 public:
  // With split DWARF, `unit` has the lines and `contents` all else; otherwise they are the same.
  CompileUnit(DebugInfo& info, Dwarf_Die unit, Dwarf_Die contents);

  // Innermost first; the last is the function that was not inlined, and `symbol` is its name
  // according to the symbol table, if that has one. Empty if the unit has no live code there.
  std::vector<Location> Describe(uint64_t address, const std::string& symbol);

 private:
  void Index(Dwarf_Die parent, int depth);
  std::string PathOf(uint64_t file);

  DebugInfo& info_;
  Dwarf_Die unit_;
  LineTable lines_;
  RangeIndex<Dwarf_Die> functions_;
};

}  // namespace dowse::symbols
