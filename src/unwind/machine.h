// A thread's registers and stack, as copied at one moment.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "unwind/cpu_x86_64.h"

namespace dowse::unwind {

struct Registers {
  std::array<uint64_t, kRegisterCount> values{};
  uint32_t known = 0;

  std::optional<uint64_t> Get(uint64_t number) const {
    if (number >= kRegisterCount || (known >> number & 1U) == 0) return std::nullopt;
    return values[number];
  }

  void Set(unsigned number, std::optional<uint64_t> value) {
    values[number] = value.value_or(0);
    known = value ? known | 1U << number : known & ~(1U << number);
  }
};

struct StackCopy {
  uint64_t start = 0;
  std::span<const std::byte> bytes;

  std::optional<uint64_t> Read(uint64_t address) const {
    uint64_t value = 0;
    if (bytes.size() < sizeof value || address - start > bytes.size() - sizeof value)
      return std::nullopt;
    std::memcpy(&value, &bytes[address - start], sizeof value);
    return value;
  }
};

}  // namespace dowse::unwind
