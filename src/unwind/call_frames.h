// One binary's unwind rules, worked out on first use and shared by all processes that load it.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <elfutils/libdw.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "arch/instructions.h"
#include "elf/binary.h"
#include "unwind/debug_frame.h"
#include "unwind/frame_rule.h"

namespace dowse::unwind {

class CallFrames {
 public:
  explicit CallFrames(std::shared_ptr<const elf::Binary> binary);

  // `address` is as in the file. Any thread may call this; the rule lives as long as the table.
  const FrameRule& RuleAt(uint64_t address) {
    const Known* known = RecentAt(address).load(std::memory_order_acquire);
    return known != nullptr && known->address == address ? known->rule : FindRule(address);
  }

  // By the unwind tables, so it needs no symbols. Zero if they do not cover the address.
  uint64_t FunctionStart(uint64_t address);

  std::optional<arch::Call> CallBefore(uint64_t address);

  // The least that the function around the address keeps on the stack, below its saved registers.
  uint64_t LocalsAt(uint64_t address);

 private:
  struct Known {
    uint64_t address;
    FrameRule rule;
  };
  static constexpr unsigned kRecentCountLog = 11;

  std::atomic<const Known*>& RecentAt(uint64_t address) {
    return recent_[address * 0x9e3779b97f4a7c15 >> (64 - kRecentCountLog)];
  }
  const FrameRule& FindRule(uint64_t address);
  FrameRule Derive(uint64_t address);
  FrameRule Lookup(uint64_t address);
  FrameRule Analyse(uint64_t address) const;
  bool HasCodeAt(uint64_t address, std::string_view wanted) const;
  bool StartsContext(uint64_t address);
  void Open();
  bool ReadCode(uint64_t address, std::span<std::byte> code) const;

  std::shared_ptr<const elf::Binary> binary_;
  // Spares most frames the lock, which would cost as much as applying their rule.
  std::array<std::atomic<const Known*>, 1U << kRecentCountLog> recent_{};
  std::mutex mutex_;
  elf::ElfHandle elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> eh_frame_{nullptr, dwarf_cfi_end};
  std::optional<DebugFrame> debug_frame_;  // Opened when .eh_frame first lacks an address.
  std::optional<std::vector<uint64_t>> function_starts_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Known>> rules_;
};

}  // namespace dowse::unwind
