#include "patching/sites.h"

#include <set>

namespace dowse::patching {
namespace {

using Kind = arch::Instruction::Kind;

std::optional<arch::Instruction> InstructionAt(Module& module, uint64_t address,
                                               std::string& bytes) {
  constexpr uint64_t kLongestInstruction = 16;
  bytes = module.Read({address, address + kLongestInstruction});
  return module.decoder().Decode(bytes, address);
}

uint64_t PastLandingPad(Module& module, uint64_t function) {
  std::string bytes;
  const auto first = InstructionAt(module, function, bytes);
  return first && first->kind == Kind::kLandingPad ? first->end() : function;
}

// A loop may begin at the very start. The function's cold part, which it jumps to, may jump back.
bool JumpsBack(Module& module, Range function, uint64_t patch_end) {
  bool jumps_back = false;
  std::set<uint64_t> other_parts;
  const auto is_jump = [](const arch::Instruction& instruction) {
    return instruction.is_direct && instruction.kind != Kind::kCall;
  };
  module.ForEachInstruction(function, [&](const arch::Instruction& instruction) {
    if (!is_jump(instruction)) return;
    jumps_back |= instruction.target >= function.start && instruction.target < patch_end;
    const auto part = module.FunctionAt(instruction.target);
    if (part && part->start != function.start) other_parts.insert(part->start);
  });
  for (const uint64_t start : other_parts) {
    module.ForEachInstruction(module.FunctionAt(start).value_or(Range{}), [&](const auto& other) {
      jumps_back |= is_jump(other) && other.target > function.start && other.target < patch_end;
    });
  }
  return jumps_back;
}

}  // namespace

Result<wire::PatchSite> SiteAt(Module& module, uint64_t function, const wire::EntryPoint& entry) {
  const std::optional<Range> code = module.FunctionAt(function);
  if (!code) return Error("is not among its code");
  const uint64_t start = PastLandingPad(module, function);
  if (start + arch::kJumpBytes > code->end) return Error("is too short for a jump");
  if (!arch::CanStoreAtOnce(start)) return Error("begins too close to the end of a cache line");
  arch::CodeMover mover(start, module.Read({function, start}));
  for (uint64_t at = start; !mover.is_done();) {
    std::string bytes;
    const auto instruction = InstructionAt(module, at, bytes);
    if (!instruction || !mover.Add(*instruction))
      return Error("begins with an instruction that cannot be moved");
    at = instruction->end();
  }
  if (JumpsBack(module, *code, start + arch::kJumpBytes))
    return Error("jumps back into its first instructions");
  wire::PatchSite site{function, start, entry, mover.Finish()};
  site.entry.name = nullptr;
  return site;
}

std::optional<uint64_t> OnlyJumpOf(Module& module, uint64_t function) {
  std::string bytes;
  const auto first = InstructionAt(module, PastLandingPad(module, function), bytes);
  return first && first->kind == Kind::kJump && first->is_direct ? std::optional(first->target)
                                                                 : std::nullopt;
}

}  // namespace dowse::patching
