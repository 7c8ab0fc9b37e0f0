#pragma once

#include <cstdint>

namespace dowse::arch {

// Reads this process's memory, at any alignment and whatever type lies there.
template <typename T = uintptr_t>
T Load(uintptr_t address) {
  T value;
  __builtin_memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

}  // namespace dowse::arch
