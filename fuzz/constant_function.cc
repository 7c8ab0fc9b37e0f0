// The machine code of a program's __lsan_default_suppressions.
#include <cstdint>
#include <optional>
#include <string_view>

#include "arch/constant_function.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto load = [](uint64_t address) {
    return address % 2 == 0 ? std::optional(~address) : std::nullopt;
  };
  dowse::arch::ConstantReturnedBy({reinterpret_cast<const char*>(data), size}, size << 40U, load);
  return 0;
}
