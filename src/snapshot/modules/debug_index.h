// Finds variables and classes in one module's DWARF.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "symbols/range_index.h"
#include "unwind/machine.h"

namespace dowse::snapshot {

// The entry that an attribute refers to.
std::optional<Dwarf_Die> Referenced(Dwarf_Die die, unsigned attribute);

class DebugIndex {
 public:
  // Reads the top of every unit. `bias` is from DWARF's addresses to the process's.
  DebugIndex(Dwarf* dwarf, uint64_t bias);

  // These three give types.
  std::optional<Dwarf_Die> OfGlobalAt(uint64_t address) const;
  std::optional<Dwarf_Die> OfThreadLocalAt(uint64_t offset) const;
  // Nothing if units disagree on it.
  std::optional<Dwarf_Die> RecordNamed(const std::string& qualified_name) const;

  struct Local {
    std::string name;
    Dwarf_Die type;
    uint64_t address;  // Or else zero,
    unsigned in_register;
  };
  // Those of a frame that are in one place as a whole.
  std::vector<Local> LocalsAt(uint64_t pc, const unwind::Registers& registers,
                              uint64_t frame_address) const;

  // With its namespaces and classes.
  std::string QualifiedName(Dwarf_Die die);

 private:
  void ReadScope(Dwarf_Die scope, const std::string& prefix, int depth);
  void ReadVariable(Dwarf_Die variable);

  uint64_t bias_;
  symbols::RangeIndex<Dwarf_Die> functions_;
  absl::flat_hash_map<uint64_t, Dwarf_Die> globals_;
  absl::flat_hash_map<uint64_t, Dwarf_Die> thread_locals_;
  absl::flat_hash_map<std::string, std::optional<Dwarf_Die>> records_;
  absl::flat_hash_map<const void*, std::vector<Dwarf_Die>> scopes_in_;
};

}  // namespace dowse::snapshot
