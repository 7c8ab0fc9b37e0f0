// arch/decoder.h for x86-64.
#pragma once

#include <capstone/capstone.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <new>
#include <optional>
#include <span>
#include <string_view>

#include "arch/instruction.h"
#include "arch/registers.h"
#include "arch/trampoline.h"

namespace dowse::arch {

class Decoder {
 public:
  Decoder() {
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &handle_) != CS_ERR_OK) throw std::bad_alloc();
    cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
    decoded_ = cs_malloc(handle_);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() {
    cs_free(decoded_, 1);
    cs_close(&handle_);
  }

  // The first one in `code`, which lies at `address`.
  std::optional<Instruction> Decode(std::string_view code, uint64_t address) {
    const auto* next = reinterpret_cast<const uint8_t*>(code.data());
    size_t left = code.size();
    uint64_t end = address;
    if (!cs_disasm_iter(handle_, &next, &left, &end, decoded_)) return std::nullopt;
    Instruction instruction{address, code.substr(0, decoded_->size), KindOfDecoded()};
    const cs_x86& details = decoded_->detail->x86;
    for (const cs_x86_op& operand : std::span(details.operands, details.op_count)) {
      if (operand.type == X86_OP_IMM && instruction.target == 0) {
        instruction.is_direct = IsIn(CS_GRP_BRANCH_RELATIVE);
        instruction.target = operand.imm;
      } else if (operand.type == X86_OP_MEM && operand.mem.base == X86_REG_RIP) {
        instruction.target = end + operand.mem.disp;
        instruction.is_relative = true;
        instruction.distance_at = details.encoding.disp_offset;
        const auto distance = static_cast<int32_t>(operand.mem.disp);
        if (instruction.distance_at + sizeof distance > instruction.bytes.size() ||
            std::memcmp(&code[instruction.distance_at], &distance, sizeof distance) != 0)
          instruction.kind = Instruction::Kind::kSpecial;
      }
    }
    AddEffects(instruction);
    return instruction;
  }

 private:
  // Only of the registers that a call keeps.
  static unsigned NumberOf(const cs_x86_op& operand) {
    static constexpr std::array<x86_reg, 16> kNames = {{{},
                                                        {},
                                                        {},
                                                        X86_REG_RBX,
                                                        {},
                                                        {},
                                                        X86_REG_RBP,
                                                        X86_REG_RSP,
                                                        {},
                                                        {},
                                                        {},
                                                        {},
                                                        X86_REG_R12,
                                                        X86_REG_R13,
                                                        X86_REG_R14,
                                                        X86_REG_R15}};
    const bool is_plain_memory = operand.type == X86_OP_MEM && operand.mem.index == X86_REG_INVALID;
    if (!is_plain_memory && operand.type != X86_OP_REG) return Effect::kUnknown;
    const x86_reg name = is_plain_memory ? operand.mem.base : operand.reg;
    const auto* found = std::ranges::find(kNames, name);
    return name != X86_REG_INVALID && found != kNames.end() ? found - kNames.begin()
                                                            : Effect::kUnknown;
  }

  void AddEffects(Instruction& instruction) const {
    using Kind = Effect::Kind;
    const cs_x86& details = decoded_->detail->x86;
    const cs_x86_op& first = details.operands[0];
    const cs_x86_op& second = details.operands[1];
    const unsigned id = decoded_->id;
    const unsigned number = first.type == X86_OP_REG ? NumberOf(first) : Effect::kUnknown;
    if (id == X86_INS_PUSH) {
      instruction.Add({Kind::kMove, kSp, kSp, -8});
      instruction.Add({Kind::kStore, number, kSp});
    } else if (id == X86_INS_POP || id == X86_INS_LEAVE) {
      if (id == X86_INS_LEAVE) instruction.Add({Kind::kMove, kSp, kFp});
      if (id == X86_INS_LEAVE || number != Effect::kUnknown)
        instruction.Add({Kind::kLoad, id == X86_INS_LEAVE ? kFp : number, kSp});
      instruction.Add({Kind::kMove, kSp, kSp, 8});
    } else if (details.op_count == 0 || number == Effect::kUnknown ||
               (first.access & CS_AC_WRITE) == 0) {
      return;
    } else if ((id == X86_INS_ADD || id == X86_INS_SUB) && second.type == X86_OP_IMM) {
      instruction.Add({Kind::kMove, number, number, id == X86_INS_ADD ? second.imm : -second.imm});
    } else if (id == X86_INS_MOV || id == X86_INS_LEA) {
      const bool is_memory = second.type == X86_OP_MEM;
      instruction.Add({is_memory && id == X86_INS_MOV ? Kind::kLoad : Kind::kMove, number,
                       NumberOf(second), is_memory ? second.mem.disp : 0});
    } else {
      instruction.Add({Kind::kMove, number, Effect::kUnknown});
    }
  }

  bool IsIn(unsigned group) const { return cs_insn_group(handle_, decoded_, group); }

  Instruction::Kind KindOfDecoded() const {
    using Kind = Instruction::Kind;
    switch (decoded_->id) {
      case X86_INS_NOP:
      case X86_INS_INT3:
        return Kind::kPadding;
      case X86_INS_ENDBR64:
        return Kind::kLandingPad;
      case X86_INS_CALL:
        return Kind::kCall;
      case X86_INS_JMP:
        return Kind::kJump;
      case X86_INS_RET:
        return Kind::kReturn;
      case X86_INS_HLT:
      case X86_INS_UD2:
        return Kind::kTrap;
      case X86_INS_JRCXZ:
      case X86_INS_JECXZ:
      case X86_INS_LOOP:
      case X86_INS_LOOPE:
      case X86_INS_LOOPNE:
      case X86_INS_XBEGIN:
      case X86_INS_SYSCALL:  // The kernel restarts it by stepping back.
        return Kind::kSpecial;
      default:
        return IsIn(CS_GRP_JUMP) ? Kind::kConditionalJump : Kind::kPlain;
    }
  }

  csh handle_ = 0;
  cs_insn* decoded_ = nullptr;
};

// Give it a function's instructions from `start` on, until they cover a jump.
class CodeMover {
 public:
  CodeMover(uint64_t start, std::string_view /*landing_pad*/) : start_(start) {}

  // False if it cannot be moved.
  bool Add(const Instruction& instruction) {
    using Kind = Instruction::Kind;
    const bool is_last_call =
        instruction.kind == Kind::kCall && instruction.end() >= start_ + kJumpBytes;
    const bool is_live = falls_through_;
    instruction.bytes.copy(reinterpret_cast<char*>(&moved_.original[moved_.original_bytes]),
                           instruction.bytes.size());
    if (is_live) AddStep(moved_.original_bytes);
    moved_.original_bytes += instruction.bytes.size();
    // A function may be shorter than the jump.
    if (!is_live) return instruction.kind == Kind::kPadding;
    falls_through_ = instruction.falls_through() && !is_last_call;
    if (instruction.kind == Kind::kSpecial || instruction.bytes == "\xcc") return false;
    if (instruction.kind == Kind::kCall) return is_last_call && ImitateCall(instruction);
    if (!instruction.is_direct) return Copy(instruction), true;
    const bool is_short = instruction.bytes.size() < kJumpBytes;
    const auto condition = static_cast<uint8_t>(instruction.bytes.end()[is_short ? -2 : -5] & 15);
    if (instruction.kind == Kind::kJump) {
      Emit({0xe9}, instruction.target);
    } else {
      Emit({0x0f, static_cast<uint8_t>(0x80U | condition)}, instruction.target);
    }
    return true;
  }

  bool is_done() const { return moved_.original_bytes >= kJumpBytes; }

  MovedCode Finish() {
    if (falls_through_) {
      AddStep(moved_.original_bytes);
      Emit({0xe9}, start_ + moved_.original_bytes);
    }
    return moved_;
  }

 private:
  void AddStep(uint8_t original) { moved_.steps.at(moved_.step_count++) = {original, size()}; }
  uint8_t size() const { return moved_.code_bytes; }

  void Emit(std::initializer_list<uint8_t> bytes) {
    for (const uint8_t byte : bytes) moved_.code.at(moved_.code_bytes++) = byte;
  }

  void Emit(std::initializer_list<uint8_t> operation, uint64_t target) {
    Emit(operation);
    Emit({0, 0, 0, 0});
    SetDistance(size() - 4, target);
  }

  // For the last instruction.
  void SetDistance(uint8_t at, uint64_t target) {
    const auto distance = static_cast<uint32_t>(target - (start_ + size()));
    std::memcpy(&moved_.code[at], &distance, sizeof distance);
    moved_.distances.at(moved_.distance_count++) = at;
  }

  void Copy(const Instruction& instruction) {
    const uint8_t at = size();
    for (const char byte : instruction.bytes) Emit({static_cast<uint8_t>(byte)});
    if (instruction.distance_at != 0) SetDistance(at + instruction.distance_at, instruction.target);
  }

  // The callee returns to the function itself, so exceptions never meet the trampoline.
  bool ImitateCall(const Instruction& call) {
    if (!call.is_direct && call.distance_at == 0) return false;
    Emit({0x48, 0x89, 0x44, 0x24, 0xf0});  // mov %rax, -16(%rsp)
    Emit({0x48, 0x8d, 0x05}, call.end());  // lea end, %rax
    Emit({0x48, 0x89, 0x44, 0x24, 0xf8});  // mov %rax, -8(%rsp)
    Emit({0x48, 0x8b, 0x44, 0x24, 0xf0});  // mov -16(%rsp), %rax
    Emit({0x48, 0x8d, 0x64, 0x24, 0xf8});  // lea -8(%rsp), %rsp
    AddStep(0);                            // The stack is now as at any function's start.
    if (call.is_direct) {
      Emit({0xe9}, call.target);
    } else {
      Emit({0xff, 0x25}, call.target);
    }
    return moved_.forges_return = true;
  }

  uint64_t start_;
  MovedCode moved_{};
  bool falls_through_ = true;
};

// Visits the address and target of all that looks like a long direct call or jump. This is far
// quicker than decoding, but many are only parts of other instructions.
template <typename Visit>
void ForEachPossibleBranch(std::string_view code, uint64_t address, Visit visit) {
  for (const char operation : {'\xe8', '\xe9'}) {
    for (size_t at = 0; (at = code.find(operation, at)) < code.size() && at + 5 <= code.size();
         ++at) {
      int32_t distance = 0;
      std::memcpy(&distance, &code[at + 1], sizeof distance);
      visit(address + at, address + at + 5 + distance);
    }
  }
}

}  // namespace dowse::arch
