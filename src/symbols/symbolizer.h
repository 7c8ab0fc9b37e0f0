// Names the addresses of one binary, from its DWARF if that can be found and its symbols if not.
#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "elf/binary.h"
#include "symbols/compile_unit.h"
#include "symbols/location.h"
#include "symbols/range_index.h"

namespace dowse::symbols {

// libdw's search for debug files: by build id, by debuglink, then through $DEBUGINFOD_URLS.
class DebugSearch {
 public:
  explicit DebugSearch(const std::vector<std::string>& extra_directories);
  DebugSearch(const DebugSearch&) = delete;
  DebugSearch& operator=(const DebugSearch&) = delete;

  Dwfl* session() const { return session_.get(); }

 private:
  std::string path_;
  char* path_pointer_;
  Dwfl_Callbacks callbacks_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_;
};

class Symbolizer {
 public:
  Symbolizer(std::shared_ptr<const elf::Binary> binary,
             const std::vector<std::string>& debug_directories);

  // `address` is as in the file. Innermost first; empty if nothing is known.
  std::vector<Location> Describe(uint64_t address);

  bool has_lines() const { return !units_.empty(); }

  // An estimate of its anonymous memory, which grows as units are read.
  uint64_t held_bytes() const { return held_bytes_; }

 private:
  void IndexSymbols(Dwfl_Module* module);
  void IndexUnits(Dwfl_Module* module);
  std::string SymbolAt(uint64_t address) const;

  std::shared_ptr<const elf::Binary> binary_;
  DebugSearch search_;
  RangeIndex<const char*> symbols_;
  Dwarf_Addr dwarf_bias_ = 0;
  struct Unit {
    Dwarf_CU* handle;
    uint64_t bytes;
    std::unique_ptr<CompileUnit> contents;  // Made on first use, which may open a .dwo file.
  };
  std::deque<Unit> units_;
  RangeIndex<Unit*> unit_ranges_;
  uint64_t held_bytes_ = 0;
};

}  // namespace dowse::symbols
