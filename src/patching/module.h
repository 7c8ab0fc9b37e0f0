// The functions of an executable or library: their names, their extents and their instructions.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arch/decoder.h"
#include "elf/binary.h"
#include "wire/patches.h"

namespace dowse::patching {

using Range = wire::CodeRange;

struct Symbol {
  std::string_view name;  // Without what a linker adds to keep names apart.
  uint64_t address;
  bool is_exported;
};

class Module {
 public:
  Module(std::shared_ptr<const elf::Binary> file, bool is_executable);

  const elf::Binary& file() const { return *file_; }
  bool is_executable() const { return is_executable_; }
  bool has_fixed_address() const { return file_->first_address() != 0; }
  std::string_view library_name() const { return library_name_; }

  // As wire::kAllocatorMarks says.
  bool MayHoldAllocator() const;

  // Until this is called, only the exports are known.
  void ReadAllSymbols();
  bool is_stripped() const { return is_stripped_; }
  const std::vector<Symbol>& symbols() const { return symbols_; }
  const Symbol* Find(std::string_view name) const;
  bool Exports(std::string_view name) const;
  std::string_view SymbolAt(uint64_t function) const;

  // Its own file if that has DWARF, or a separate one, or null.
  const elf::Binary* DebugFile();

  // A function lasts until the next. Stubs for imports are none.
  std::optional<Range> FunctionAt(uint64_t address);

  const std::vector<Range>& code_sections() const { return code_sections_; }
  std::string Read(Range code) const;
  arch::Decoder& decoder();
  void ForEachInstruction(Range code, absl::FunctionRef<void(const arch::Instruction&)> visit);

 private:
  bool ReadSymbols(Elf* elf, uint32_t table_type);

  std::shared_ptr<const elf::Binary> file_;
  bool is_executable_;
  elf::ElfHandle elf_;
  std::optional<std::shared_ptr<const elf::Binary>> debug_file_;
  elf::ElfHandle debug_elf_{nullptr, elf_end};
  std::string_view library_name_;
  bool has_thread_locals_ = false;
  bool imports_madvise_ = false;
  bool has_dwarf_ = false;
  bool is_stripped_ = true;
  std::vector<Range> code_sections_;
  std::vector<uint64_t> code_offsets_;
  std::vector<Symbol> symbols_;
  absl::flat_hash_map<std::string_view, size_t> by_name_;
  std::vector<uint64_t> starts_;
  std::optional<arch::Decoder> decoder_;
};

}  // namespace dowse::patching
