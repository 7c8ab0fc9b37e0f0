#include "unwind/blocked_thread.h"

namespace dowse::unwind {
namespace {

constexpr int kMostCandidates = 64;

enum class Fit : uint8_t { kNoCall, kOtherFunction, kPossible, kExact };

Fit FitOf(uint64_t return_address, const Frame& callee, std::span<const Mapping> mappings) {
  const Mapping* caller = MappingAt(mappings, return_address);
  if (caller == nullptr || caller->call_frames == nullptr) return Fit::kNoCall;
  const auto call = caller->call_frames->CallBefore(return_address - caller->bias);
  if (!call) return Fit::kNoCall;
  // A call into another module goes by a stub.
  if (call->target == 0 || caller != callee.mapping) return Fit::kPossible;
  return call->target == caller->call_frames->FunctionStart(callee.address - caller->bias)
             ? Fit::kExact
             : Fit::kOtherFunction;
}

}  // namespace

Ending UnwindBlockedThread(uint64_t pc, const StackCopy& stack, std::span<const Mapping> mappings,
                           std::vector<Frame>& frames) {
  Registers registers;
  registers.Set(kPc, pc);
  registers.Set(kSp, stack.start);
  const Ending ending = Unwind(registers, stack, mappings, frames);
  if (ending != Ending::kUnsupportedRule || registers.Get(kFp)) return ending;
  const Frame stuck = frames.back();
  if (stuck.rule->cfa_register != kFp || !stuck.rule->cfa_expression.empty()) return ending;

  // Locals can hold what earlier, deeper calls left there. But a sound chain that does not fit may
  // also be the true one, after a tail call; then a merely possible one beyond it would skip
  // frames.
  Fit needed = Fit::kPossible;
  int candidates = 0;
  std::vector<Frame> callers;
  for (uint64_t fp = registers.values[kSp]; candidates < kMostCandidates; fp += 8) {
    const auto return_address = stack.Read(fp + stuck.rule->cfa_offset - 8);
    if (!return_address) return Ending::kLeftTheCopy;
    const Fit fit = FitOf(*return_address, stuck, mappings);
    if (fit == Fit::kNoCall) continue;
    ++candidates;
    Registers guess = registers;
    guess.Set(kFp, fp);
    guess.Set(kPc, stuck.address);
    callers.clear();
    const Ending further = Unwind(guess, stack, mappings, callers);
    if (further != Ending::kRoot || callers.back().rule == nullptr ||
        callers.back().rule->kind < FrameRule::Kind::kRoot)
      continue;
    if (fit >= needed) {
      frames.insert(frames.end(), callers.begin() + 1, callers.end());
      return Ending::kRoot;
    }
    needed = Fit::kExact;
  }
  return ending;
}

}  // namespace dowse::unwind
