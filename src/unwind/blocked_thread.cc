#include "unwind/blocked_thread.h"

#include <algorithm>

#include "arch/registers.h"
#include "wire/rule_step.h"

namespace dowse::unwind {
namespace {

constexpr int kMostCandidates = 64;
constexpr uint64_t kStackArgumentBytes = 32;

enum class Fit : uint8_t { kNoCall, kPossible, kExact };

Fit FitOf(uint64_t return_address, const Frame& callee, std::span<const Mapping> mappings) {
  const Mapping* caller = MappingAt(mappings, return_address);
  if (caller == nullptr || caller->call_frames == nullptr) return Fit::kNoCall;
  const auto call = caller->call_frames->CallBefore(return_address - caller->bias);
  if (!call) return Fit::kNoCall;
  // Indirect calls, stubs and tail calls all hide where a call ends up.
  return caller == callee.mapping && call->target != 0 &&
                 call->target == caller->call_frames->FunctionStart(callee.address - caller->bias)
             ? Fit::kExact
             : Fit::kPossible;
}

bool EndsAtRoot(Ending ending, const std::vector<Frame>& frames) {
  return ending == Ending::kRoot && frames.back().rule != nullptr &&
         frames.back().rule->kind >= FrameRule::Kind::kRoot;
}

// The innermost function has its return address in a register, which /proc does not show. Its
// caller has a frame record, though, and the call before that one's return address names it.
Ending GoOnWithoutLink(uint64_t sp, const StackCopy& stack, bool is_whole,
                       std::span<const Mapping> mappings, std::vector<Frame>& frames) {
  constexpr uint64_t kLargestFrame = 1024;
  std::vector<Frame> callers;
  for (uint64_t record = sp; record < sp + kLargestFrame && stack.CanRead(record + 8);
       record += 8) {
    const uint64_t return_address = arch::WithoutSignature(stack.Load(record + 8));
    if (stack.Load(record) <= record || FitOf(return_address, frames[0], mappings) == Fit::kNoCall)
      continue;
    Registers guess;
    guess.Set(arch::kPc, return_address - 1);
    guess.Set(arch::kSp, (record + 16) | wire::kRoughSp);
    guess.Set(arch::kFp, stack.Load(record));
    callers.clear();
    const Ending ending = Unwind(guess, stack, mappings, callers);
    if (ending == Ending::kLeftTheCopy && !is_whole) return ending;
    if (!EndsAtRoot(ending, callers)) continue;
    const Mapping& module = *callers[0].mapping;
    const uint64_t callee = module.call_frames->CallBefore(return_address - module.bias)->target;
    if (callee != 0 && module.call_frames->FunctionStart(callee) == callee)
      frames.push_back({callee + module.bias, &module, &module.call_frames->RuleAt(callee)});
    frames.insert(frames.end(), callers.begin(), callers.end());
    return Ending::kRoot;
  }
  return Ending::kUnsupportedRule;
}

}  // namespace

Ending UnwindBlockedThread(uint64_t pc, const StackCopy& stack, bool is_whole,
                           std::span<const Mapping> mappings, std::vector<Frame>& frames) {
  Registers registers;
  registers.Set(arch::kPc, pc);
  registers.Set(arch::kSp, stack.start);
  const Ending ending = Unwind(registers, stack, mappings, frames);
  if (!arch::kCallPushesReturnAddress && ending == Ending::kLeftTheCopy && frames.size() == 1)
    return GoOnWithoutLink(registers.values[arch::kSp], stack, is_whole, mappings, frames);
  if (ending != Ending::kUnsupportedRule || registers.Get(arch::kFp)) return ending;
  const Frame stuck = frames.back();
  if (stuck.rule->cfa_register != arch::kFp || !stuck.rule->cfa_expression.empty()) return ending;

  // Locals can hold what earlier, deeper calls left there, so the search starts above them. If the
  // frame is larger still, only a call that names this very function is believed.
  int64_t lowest_saved = -stuck.rule->cfa_offset;
  int64_t return_offset = 0;
  for (const FrameRule::Saved& saved : stuck.rule->saved) {
    if (saved.number == arch::kPc) return_offset = saved.offset;
    if (saved.expression.empty()) lowest_saved = std::min(lowest_saved, saved.offset);
  }
  const uint64_t expected =
      registers.values[arch::kSp] - lowest_saved - stuck.rule->cfa_offset +
      stuck.mapping->call_frames->LocalsAt(stuck.address - stuck.mapping->bias);
  int candidates = 0;
  std::vector<Frame> callers;
  for (uint64_t fp = expected; candidates < kMostCandidates; fp += 8) {
    const auto return_address = stack.Read(fp + stuck.rule->cfa_offset + return_offset);
    if (!return_address) return is_whole ? ending : Ending::kLeftTheCopy;
    const Fit fit = FitOf(arch::WithoutSignature(*return_address), stuck, mappings);
    if (fit < (fp <= expected + kStackArgumentBytes ? Fit::kPossible : Fit::kExact)) continue;
    ++candidates;
    Registers guess = registers;
    guess.Set(arch::kFp, fp);
    guess.Set(arch::kPc, stuck.address);
    callers.clear();
    const Ending further = Unwind(guess, stack, mappings, callers);
    if (further == Ending::kLeftTheCopy && !is_whole) return further;
    if (!EndsAtRoot(further, callers)) continue;
    frames.insert(frames.end(), callers.begin() + 1, callers.end());
    return Ending::kRoot;
  }
  return ending;
}

}  // namespace dowse::unwind
