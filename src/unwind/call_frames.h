// One binary's unwind rules, worked out on first use and shared by all processes that load it.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <vector>

#include "elf/binary.h"
#include "unwind/frame_rule.h"

namespace dowse::unwind {

class CallFrames {
 public:
  explicit CallFrames(std::shared_ptr<const elf::Binary> binary);

  // `address` is as in the file. Any thread may call this; the rule lives as long as the table.
  const FrameRule& RuleAt(uint64_t address);

  // By the unwind tables, so it needs no symbols. Zero if they do not cover the address.
  uint64_t FunctionStart(uint64_t address);

  std::optional<Call> CallBefore(uint64_t address);

  // The least that the function around the address keeps on the stack, below its saved registers.
  uint64_t LocalsAt(uint64_t address);

 private:
  FrameRule Derive(uint64_t address);
  FrameRule Lookup(uint64_t address);
  bool StartsContext(uint64_t address);
  void Open();
  bool ReadCode(uint64_t address, std::span<std::byte> code) const;

  std::shared_ptr<const elf::Binary> binary_;
  std::shared_mutex mutex_;
  elf::ElfHandle elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> eh_frame_{nullptr, dwarf_cfi_end};
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_{nullptr, dwarf_end};
  bool tried_debug_frame_ = false;
  std::optional<std::vector<uint64_t>> function_starts_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<FrameRule>> rules_;
};

}  // namespace dowse::unwind
