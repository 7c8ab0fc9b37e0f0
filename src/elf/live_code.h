// Tells the code that is in a binary from the code that its linker discarded.
//
// A linker drops unused functions, but not what the debug sections say of them. It only moves their
// sections to address zero, or to -1. In a position-independent file, a large discarded function
// then seems to lie over live ones.
#pragma once

#include <libelf.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace dowse::elf {

class LiveCode {
 public:
  // `elf` is a binary or its debug file, and must outlive this.
  explicit LiveCode(Elf* elf);

  // Whether the address is in a section of code. That of a discarded section's start never is.
  bool Contains(uint64_t address) const;

  // A discarded section's later functions may keep their offsets, and so start among live code.
  // This is false for a range that overlaps the symbol table's functions without being one of them.
  bool MayBeFunction(uint64_t start, uint64_t end);

 private:
  using Range = std::pair<uint64_t, uint64_t>;

  std::vector<Range> ReadFunctions() const;

  Elf* elf_;
  std::vector<Range> sections_;
  std::optional<std::vector<Range>> functions_;  // Sorted.
};

}  // namespace dowse::elf
