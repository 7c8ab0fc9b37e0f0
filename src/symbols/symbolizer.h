// Names the addresses of one binary, from its DWARF if that can be found and its symbols if not.
#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "elf/binary.h"
#include "symbols/compile_unit.h"
#include "symbols/debug_search.h"
#include "symbols/location.h"
#include "symbols/range_index.h"
#include "symbols/symbol_table.h"

namespace dowse::symbols {

class Symbolizer {
 public:
  enum class Detail : uint8_t { kFunctions, kLines };

  Symbolizer(std::shared_ptr<const elf::Binary> binary, std::vector<std::string> debug_directories,
             Reach reach = Reach::kServers, Detail detail = Detail::kLines);
  Symbolizer(const Symbolizer&) = delete;
  Symbolizer& operator=(const Symbolizer&) = delete;

  // `address` is as in the file. Innermost first; empty if nothing is known.
  std::vector<Location> Describe(uint64_t address);

  bool has_lines() const;

  // For readers of other things than code. Either may be null.
  Dwfl_Module* module() const { return module_; }
  Dwarf* dwarf() const { return dwarf_; }
  uint64_t dwarf_bias() const { return dwarf_bias_; }

  // That of a debug file which it needed and did not find, or empty.
  const std::string& missing_build_id() const { return missing_build_id_; }

  // An estimate of its anonymous memory, which grows as units are read.
  uint64_t held_bytes() const { return held_bytes_ + symbols_.held_bytes(); }

 private:
  static int OpenDebugFile(Dwfl_Module* module, void** self, const char* module_name,
                           Dwarf_Addr base, const char* from, const char* name, GElf_Word crc,
                           char** found_path);
  void IndexListedUnits();
  const RangeIndex<Dwarf_Off>& AllUnits();
  CompileUnit* UnitAt(Dwarf_Off offset);

  std::shared_ptr<const elf::Binary> binary_;
  std::vector<std::string> debug_directories_;
  Reach reach_;
  std::string missing_build_id_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  SymbolTable symbols_;
  std::unique_ptr<DebugInfo> info_;
  Dwarf_Addr dwarf_bias_ = 0;
  Dwarf* dwarf_ = nullptr;

  // Units go by the offset of their first entry. Each is opened on first use, perhaps from a .dwo.
  RangeIndex<Dwarf_Off> listed_units_;
  std::optional<RangeIndex<Dwarf_Off>> all_units_;
  std::map<Dwarf_Off, std::unique_ptr<CompileUnit>> units_;
  uint64_t held_bytes_ = 0;
};

}  // namespace dowse::symbols
