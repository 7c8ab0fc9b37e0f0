// A thread's registers and stack, as copied at one moment.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "arch/registers.h"

namespace dowse::unwind {

struct Registers {
  arch::RegisterValues values{};
  arch::RegisterMask known = 0;

  std::optional<uint64_t> Get(uint64_t number) const {
    if (number >= arch::kRegisterCount || (known >> number & 1U) == 0) return std::nullopt;
    return values[number];
  }

  void Set(unsigned number, std::optional<uint64_t> value) {
    values[number] = value.value_or(0);
    const arch::RegisterMask bit = arch::RegisterMask{1} << number;
    known = value ? known | bit : known & ~bit;
  }
};

struct StackCopy {
  uint64_t start = 0;
  std::span<const std::byte> bytes;

  // These two are what wire::StepOut needs.
  bool CanRead(uint64_t address, bool /*by_rule*/ = true) const {
    return bytes.size() >= sizeof(uint64_t) && address - start <= bytes.size() - sizeof(uint64_t);
  }
  uint64_t Load(uint64_t address) const {
    uint64_t value = 0;
    std::memcpy(&value, &bytes[address - start], sizeof value);
    return value;
  }

  std::optional<uint64_t> Read(uint64_t address) const {
    return CanRead(address) ? std::optional(Load(address)) : std::nullopt;
  }
};

}  // namespace dowse::unwind
