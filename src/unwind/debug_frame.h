// A binary's .debug_frame, which has the unwind rules of code that was built without .eh_frame.
#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "elf/binary.h"

namespace dowse::unwind {

class DebugFrame {
 public:
  // Looks in the binary, and then in its debug file if that is on this machine.
  explicit DebugFrame(const std::shared_ptr<const elf::Binary>& binary);

  // Null if there is none.
  Dwarf_CFI* table() const { return dwarf_getcfi(dwarf_.get()); }

  const std::vector<uint64_t>& function_starts() const { return function_starts_; }  // Sorted.

 private:
  bool Open(std::shared_ptr<const elf::Binary> file);
  void DropDiscardedEntries(Elf_Data& section);

  std::shared_ptr<const elf::Binary> file_;
  elf::ElfHandle elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_{nullptr, dwarf_end};
  std::vector<uint64_t> function_starts_;
};

}  // namespace dowse::unwind
