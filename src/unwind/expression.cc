#include "unwind/expression.h"

#include <dwarf.h>

#include <array>

namespace dowse::unwind {
namespace {

using Value = std::optional<uint64_t>;

Value Offset(Value base, uint64_t offset) { return base ? Value(*base + offset) : std::nullopt; }

Value Combine(uint8_t code, uint64_t left, uint64_t right) {
  switch (code) {
    case DW_OP_plus:
      return left + right;
    case DW_OP_minus:
      return left - right;
    case DW_OP_mul:
      return left * right;
    case DW_OP_and:
      return left & right;
    case DW_OP_or:
      return left | right;
    case DW_OP_shl:
      return right < 64 ? left << right : 0;
    case DW_OP_shr:
      return right < 64 ? left >> right : 0;
    case DW_OP_ge:
      return static_cast<int64_t>(left) >= static_cast<int64_t>(right);
    case DW_OP_lt:
      return static_cast<int64_t>(left) < static_cast<int64_t>(right);
    default:
      return std::nullopt;
  }
}

}  // namespace

Value Evaluate(std::span<const Operation> expression, const Registers& registers,
               const StackCopy& stack, uint64_t cfa) {
  std::array<uint64_t, 16> values{};
  size_t depth = 0;
  for (const auto& [code, first, second] : expression) {
    Value result;
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
      result = code - DW_OP_lit0;
    } else if (code >= DW_OP_const1u && code <= DW_OP_consts) {
      result = first;
    } else if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
      result = Offset(registers.Get(code - DW_OP_breg0), first);
    } else if (code == DW_OP_bregx) {
      result = Offset(registers.Get(first), second);
    } else if (code == DW_OP_regx) {
      result = registers.Get(first);
    } else if (code == DW_OP_call_frame_cfa) {
      result = cfa;
    } else if (depth == 0) {
      return std::nullopt;
    } else if (code == DW_OP_drop) {
      --depth;
      continue;
    } else if (code == DW_OP_dup) {
      result = values[depth - 1];
    } else if (code == DW_OP_deref) {
      result = stack.Read(values[--depth]);
    } else if (code == DW_OP_plus_uconst) {
      result = values[--depth] + first;
    } else if (depth >= 2) {
      depth -= 2;
      result = Combine(code, values[depth], values[depth + 1]);
    }
    if (!result || depth == values.size()) return std::nullopt;
    values[depth++] = *result;
  }
  return depth != 0 ? Value(values[depth - 1]) : std::nullopt;
}

}  // namespace dowse::unwind
