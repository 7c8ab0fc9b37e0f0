// arch/decoder.h for AArch64. Instructions have one length and few forms matter, so masks will do.
// They also know the atomics and landing pads that Capstone 4 rejects.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "arch/instruction.h"
#include "arch/instructions.h"
#include "arch/load.h"
#include "arch/registers.h"
#include "arch/trampoline.h"

namespace dowse::arch {

namespace internal {

inline constexpr uint32_t kSignWithA = 0xd503233f;
inline constexpr uint32_t kSignWithB = 0xd503237f;

inline uint32_t CodeOf(std::string_view bytes) {
  return Load<uint32_t>(reinterpret_cast<uintptr_t>(bytes.data()));
}

// How many bits a conditional branch has for its distance. Zero for any other instruction.
inline unsigned DistanceBitsOf(uint32_t code) {
  if (code >> 24U == 0x54 || Field(code, 25, 6) == 0x1a) return 19;
  return Field(code, 25, 6) == 0x1b ? 14 : 0;
}

// Loads and stores of one or two registers, at a constant distance from sp or fp.
inline void AddTransfers(uint32_t code, Instruction& instruction) {
  const unsigned base = Field(code, 5, 5);
  const bool is_pair = Field(code, 27, 3) == 5;
  const bool is_scaled = (code & 0x3b000000) == 0x39000000;
  const bool is_single = is_scaled || (code & 0x3b200000) == 0x38000000;
  if ((base != kSp && base != kFp) || (!is_pair && !is_single)) return;
  const bool is_vector = Field(code, 26, 1) != 0;
  const unsigned size = Field(code, 30, 2);
  const unsigned mode = is_pair ? Field(code, 23, 2) : is_scaled ? 0 : Field(code, 10, 2);
  const int64_t pair_bytes = is_vector ? 4 << size : 4 << size / 2;
  const int64_t offset = is_pair     ? pair_bytes * SignedField(code, 15, 7)
                         : is_scaled ? int64_t{8} * Field(code, 10, 12)
                                     : SignedField(code, 12, 9);
  const auto kind = Field(code, 22, 1) != 0 ? Effect::Kind::kLoad : Effect::Kind::kStore;
  const int64_t first = mode == 1 ? 0 : offset;
  if (!is_vector && size == (is_pair ? 2 : 3)) {
    // As data, the number of sp stands for zero.
    if (Field(code, 0, 5) != kSp) instruction.Add({kind, Field(code, 0, 5), base, first});
    if (is_pair && Field(code, 10, 5) != kSp)
      instruction.Add({kind, Field(code, 10, 5), base, first + 8});
  }
  if (mode % 2 == 1) instruction.Add({Effect::Kind::kMove, base, base, offset});
}

}  // namespace internal

class Decoder {
 public:
  // The first one in `bytes`, which lie at `address`.
  std::optional<Instruction> Decode(std::string_view bytes, uint64_t address) {
    if (bytes.size() < 4) return std::nullopt;
    const uint32_t code = internal::CodeOf(bytes);
    Instruction instruction{address, bytes.substr(0, 4), KindOf(code)};
    const unsigned result = Field(code, 0, 5);
    const unsigned bits = internal::DistanceBitsOf(code);
    if (bits != 0 || Field(code, 26, 5) == 5) {
      instruction.is_direct = true;
      instruction.target =
          address + 4 * SignedField(code, bits != 0 ? 5 : 0, bits != 0 ? bits : 26);
    } else if (const auto formed = AddressFormedBy(code, address)) {
      pages_[result] = *formed;
      instruction.is_relative = code >> 31U == 0;
      if (instruction.is_relative) instruction.target = *formed;
    } else if (const auto added = ConstantAddedBy(code)) {
      instruction.target = pages_[Field(code, 5, 5)] + *added;
      instruction.is_relative = true;
      instruction.Add({Effect::Kind::kMove, result, Field(code, 5, 5), *added});
    } else if (result == kSp && (code & 0xbfe00000) == 0x8b200000) {  // Adds a register to it.
      instruction.Add({Effect::Kind::kMove, kSp, Effect::kUnknown});
    } else {
      internal::AddTransfers(code, instruction);
    }
    return instruction;
  }

 private:
  static Instruction::Kind KindOf(uint32_t code) {
    using Kind = Instruction::Kind;
    if (code == kNoOperation) return Kind::kPadding;
    if ((code & 0xffffff3f) == 0xd503241f || code == internal::kSignWithA ||
        code == internal::kSignWithB)
      return Kind::kLandingPad;
    if (code >> 26U == 0x25 || (code & 0xfefff000) == 0xd63f0000) return Kind::kCall;
    if (code >> 26U == 5 || (code & 0xfefff000) == 0xd61f0000) return Kind::kJump;
    if ((code & 0xfffff000) == 0xd65f0000) return Kind::kReturn;
    if (code >> 21U == 0x6a1 || code >> 16U == 0) return Kind::kTrap;
    if (internal::DistanceBitsOf(code) != 0) return Kind::kConditionalJump;
    const bool loads_literal = (code & 0x3b000000) == 0x18000000;
    const bool is_exclusive = (code & 0x3f800000) == 0x08000000;
    return code == kSystemCallCode || loads_literal || is_exclusive ? Kind::kSpecial : Kind::kPlain;
  }

  std::array<uint64_t, 32> pages_{};  // What adrp last put in each register.
};

// Give it a function's instructions from `start` on, until they cover a jump.
class CodeMover {
 public:
  // A landing pad may also sign the return address, which a hook could then not return to.
  CodeMover(uint64_t start, std::string_view landing_pad) : start_(start) {
    constexpr uint32_t kAuthenticates = 0x80;
    const uint32_t pad = landing_pad.empty() ? 0 : internal::CodeOf(landing_pad);
    const bool signs = pad == internal::kSignWithA || pad == internal::kSignWithB;
    moved_.undo = signs ? pad | kAuthenticates : kNoOperation;
    if (signs) Emit(pad);
  }

  // False if it cannot be moved.
  bool Add(const Instruction& instruction) {
    using Kind = Instruction::Kind;
    const uint32_t code = internal::CodeOf(instruction.bytes);
    moved_.original_bytes =
        instruction.bytes.copy(reinterpret_cast<char*>(moved_.original.data()), 4);
    moved_.steps[moved_.step_count++] = {0, moved_.code_bytes};
    const unsigned bits = internal::DistanceBitsOf(code);
    if (const auto formed = AddressFormedBy(code, start_)) {
      moved_.literal = static_cast<int64_t>(*formed - start_);
      Emit(0x58000000 | (MovedCode::kLiteralOffset - moved_.code_bytes) / 4 << 5U |
           Field(code, 0, 5));
    } else {
      // A conditional branch skips the way back, to a branch with a longer reach.
      Emit(bits != 0 ? (code & ~(((1U << bits) - 1) << 5U)) | 2U << 5U : code);
    }
    if (instruction.falls_through()) {
      moved_.steps[moved_.step_count++] = {4, moved_.code_bytes};
      Emit(JumpCode(0, 4));
    }
    if (bits != 0) Emit(JumpCode(start_, instruction.target));
    return instruction.kind != Kind::kSpecial && instruction.kind != Kind::kCall &&
           instruction.kind != Kind::kTrap;
  }

  bool is_done() const { return moved_.original_bytes != 0; }
  MovedCode Finish() const { return moved_; }

 private:
  void Emit(uint32_t code) {
    moved_.code.at(moved_.code_bytes / 4) = code;
    moved_.code_bytes += 4;
  }

  uint64_t start_;
  MovedCode moved_{};
};

// Visits the address and target of each direct call or jump.
template <typename Visit>
void ForEachPossibleBranch(std::string_view code, uint64_t address, Visit visit) {
  for (size_t at = -address % 4; at + 4 <= code.size(); at += 4) {
    const uint32_t word = internal::CodeOf(code.substr(at));
    if (Field(word, 26, 5) == 5) visit(address + at, address + at + 4 * SignedField(word, 0, 26));
  }
}

}  // namespace dowse::arch
