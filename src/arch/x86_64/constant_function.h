// arch/constant_function.h for x86-64.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace dowse::arch {

// `code` lies at `address`. `load` gives an optional word for an address. It knows what compilers
// make of `return "text";` and `return variable;`, optimised or not.
template <typename Load>
std::optional<uint64_t> ConstantReturnedBy(std::string_view code, uint64_t address, Load load) {
  constexpr auto kHarmless = std::to_array<std::string_view>({
      "\xf3\x0f\x1e\xfa",  // endbr64
      "\x90",              // nop
      "\x55",              // push %rbp
      "\x48\x89\xe5",      // mov %rsp, %rbp
      "\x5d",              // pop %rbp
  });
  const uint64_t end = address + code.size();
  int32_t operand = 0;
  const auto take = [&](std::string_view opcode, size_t operand_bytes = 0) {
    if (!code.starts_with(opcode) || code.size() < opcode.size() + operand_bytes) return false;
    std::memcpy(&operand, code.data() + opcode.size(), operand_bytes);
    code.remove_prefix(opcode.size() + operand_bytes);
    return true;
  };
  const auto relative = [&] { return end - code.size() + operand; };
  std::optional<uint64_t> result;
  std::optional<uint64_t> local;
  while (!take("\xc3") && !take("\xf3\xc3")) {
    if (take("\x48\x8d\x05", 4)) {  // lea N(%rip), %rax
      result = relative();
    } else if (take("\x48\x8b\x05", 4)) {  // mov N(%rip), %rax
      result = load(relative());
    } else if (take("\x48\x8b\x04\x25", 4)) {  // mov N, %rax
      result = load(operand);
    } else if (take({"\x48\x8b\x00", 3})) {  // mov (%rax), %rax
      if (result) result = load(*result);
    } else if (take("\xb8", 4) || take("\x48\xc7\xc0", 4)) {  // mov $N, %eax or %rax
      result = static_cast<uint32_t>(operand);
    } else if (code.size() >= 10 && take("\x48\xb8")) {  // movabs $N, %rax
      std::memcpy(&result.emplace(), code.data(), sizeof(uint64_t));
      code.remove_prefix(sizeof(uint64_t));
    } else if (take("\x48\xc7\x45\xf8", 4)) {  // movq $N, -8(%rbp)
      local = operand;
    } else if (take("\x48\x89\x45\xf8")) {  // mov %rax, -8(%rbp)
      local = result;
    } else if (take("\x48\x8b\x45\xf8")) {  // mov -8(%rbp), %rax
      result = local;
    } else if (std::ranges::none_of(kHarmless, take)) {
      return std::nullopt;
    }
  }
  return result;
}

}  // namespace dowse::arch
