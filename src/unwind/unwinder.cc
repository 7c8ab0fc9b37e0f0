#include "unwind/unwinder.h"

#include <algorithm>
#include <optional>

#include "arch/registers.h"
#include "wire/rule_step.h"

namespace dowse::unwind {
namespace {

using Kind = FrameRule::Kind;

bool StepByFramePointer(Registers& registers, const StackCopy& stack) {
  const uint64_t fp = registers.Get(arch::kFp).value_or(0);
  const uint64_t cfa = fp + arch::kFrameRecordWords * sizeof fp;
  const auto caller_fp = stack.Read(fp);
  const auto caller_pc = stack.Read(cfa + arch::kReturnAddressOffset);
  if (fp % 8 != 0 || fp < (registers.values[arch::kSp] & ~wire::kRoughSp) || !caller_fp ||
      caller_pc.value_or(0) == 0)
    return false;
  registers.known = 0;
  registers.Set(arch::kFp, caller_fp);
  registers.Set(arch::kPc, arch::WithoutSignature(*caller_pc));
  registers.Set(arch::kSp, cfa | wire::kRoughSp);
  return true;
}

std::optional<uint64_t> CfaOf(const FrameRule& rule, const Registers& registers,
                              const StackCopy& stack) {
  if (!rule.cfa_expression.empty()) return Evaluate(rule.cfa_expression, registers, stack, 0);
  const auto base = registers.Get(rule.cfa_register);
  if (!base) return std::nullopt;
  if (rule.cfa_register != arch::kSp || (*base & wire::kRoughSp) == 0)
    return *base + rule.cfa_offset;
  // A frame pointer leads to where its function saved the caller's.
  const auto saved = std::ranges::find(rule.saved, arch::kFp, &FrameRule::Saved::number);
  const auto fp = registers.Get(arch::kFp);
  return fp && saved != rule.saved.end() ? std::optional(*fp - saved->offset) : std::nullopt;
}

}  // namespace

std::optional<Ending> StepByRule(const FrameRule& rule, Registers& registers,
                                 const StackCopy& stack) {
  const std::optional<uint64_t> cfa = CfaOf(rule, registers, stack);
  if (!cfa) return Ending::kUnsupportedRule;
  // Only a frame that has made no call can be empty.
  const bool may_be_empty = !arch::kCallPushesReturnAddress && registers.Get(arch::kReturnColumn);
  if (*cfa < registers.values[arch::kSp] + (may_be_empty ? 0 : 1)) return Ending::kLeftTheCopy;

  // Every rule refers to the registers as they were before the step.
  arch::RegisterValues restored;
  arch::RegisterMask known = registers.known & arch::kCalleeSaved;
  for (size_t i = 0; i < rule.saved.size(); ++i) {
    const FrameRule::Saved& saved = rule.saved[i];
    const auto value = saved.expression.empty()
                           ? stack.Read(*cfa + saved.offset)
                           : Evaluate(saved.expression, registers, stack, *cfa);
    restored[i] = value.value_or(0);
    const arch::RegisterMask bit = arch::RegisterMask{1} << saved.number;
    known = value ? known | bit : known & ~bit;
  }
  registers.known = known;
  for (size_t i = 0; i < rule.saved.size(); ++i)
    registers.values[rule.saved[i].number] = restored[i];
  registers.Set(arch::kSp, cfa);
  registers.values[arch::kPc] = arch::WithoutSignature(registers.values[arch::kPc]);
  if (!registers.Get(arch::kPc)) return Ending::kLeftTheCopy;
  return std::nullopt;
}

const Mapping* MappingAt(std::span<const Mapping> mappings, uint64_t address) {
  const auto after = std::ranges::upper_bound(mappings, address, {}, &Mapping::start);
  return after != mappings.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

Ending Unwind(Registers& registers, const StackCopy& stack, std::span<const Mapping> mappings,
              std::vector<Frame>& frames) {
  uint64_t step_back = 0;
  // Each real frame holds at least its return address.
  for (size_t left = stack.bytes.size() / 8 + 2; left != 0; --left) {
    if (registers.values[arch::kPc] == 0) return Ending::kRoot;
    Frame& frame =
        frames.emplace_back(Frame{registers.values[arch::kPc] - step_back, nullptr, nullptr});
    frame.mapping = MappingAt(mappings, frame.address);
    if (frame.mapping != nullptr) {
      if (frame.mapping->call_frames == nullptr) return Ending::kBinaryMissing;
      frame.rule = &frame.mapping->call_frames->RuleAt(frame.address - frame.mapping->bias);
    }
    const Kind kind = frame.rule != nullptr ? frame.rule->kind : Kind::kNoInformation;
    if (kind == Kind::kRoot || kind == Kind::kContextRoot) return Ending::kRoot;
    if (kind == Kind::kNoInformation) {
      if (!StepByFramePointer(registers, stack)) return Ending::kNoInformation;
    } else if (const auto failure = StepByRule(*frame.rule, registers, stack)) {
      return *failure;
    }
    step_back = kind == Kind::kSignal ? 0 : 1;
  }
  return Ending::kLeftTheCopy;
}

}  // namespace dowse::unwind
