#include "unwind/blocked_thread.h"

#include <algorithm>

#include "arch/registers.h"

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

}  // namespace

Ending UnwindBlockedThread(uint64_t pc, const StackCopy& stack, bool is_whole,
                           std::span<const Mapping> mappings, std::vector<Frame>& frames) {
  Registers registers;
  registers.Set(arch::kPc, pc);
  registers.Set(arch::kSp, stack.start);
  const Ending ending = Unwind(registers, stack, mappings, frames);
  if (ending != Ending::kUnsupportedRule || registers.Get(arch::kFp)) return ending;
  const Frame stuck = frames.back();
  if (stuck.rule->cfa_register != arch::kFp || !stuck.rule->cfa_expression.empty()) return ending;

  // Locals can hold what earlier, deeper calls left there, so the search starts above them. If the
  // frame is larger still, only a call that names this very function is believed.
  int64_t lowest_saved = -stuck.rule->cfa_offset;
  for (const FrameRule::Saved& saved : stuck.rule->saved) {
    if (saved.expression.empty()) lowest_saved = std::min(lowest_saved, saved.offset);
  }
  const uint64_t expected =
      registers.values[arch::kSp] - lowest_saved - stuck.rule->cfa_offset +
      stuck.mapping->call_frames->LocalsAt(stuck.address - stuck.mapping->bias);
  int candidates = 0;
  std::vector<Frame> callers;
  for (uint64_t fp = expected; candidates < kMostCandidates; fp += 8) {
    const auto return_address =
        stack.Read(fp + stuck.rule->cfa_offset + arch::kReturnAddressOffset);
    if (!return_address) return is_whole ? ending : Ending::kLeftTheCopy;
    const Fit fit = FitOf(*return_address, stuck, mappings);
    if (fit < (fp <= expected + kStackArgumentBytes ? Fit::kPossible : Fit::kExact)) continue;
    ++candidates;
    Registers guess = registers;
    guess.Set(arch::kFp, fp);
    guess.Set(arch::kPc, stuck.address);
    callers.clear();
    const Ending further = Unwind(guess, stack, mappings, callers);
    if (further == Ending::kLeftTheCopy && !is_whole) return further;
    if (further != Ending::kRoot || callers.back().rule == nullptr ||
        callers.back().rule->kind < FrameRule::Kind::kRoot)
      continue;
    frames.insert(frames.end(), callers.begin() + 1, callers.end());
    return Ending::kRoot;
  }
  return ending;
}

}  // namespace dowse::unwind
