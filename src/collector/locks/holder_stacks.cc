#include "collector/locks/holder_stacks.h"

#include <cstring>

namespace dowse::collector {

// The words are followed by zeros. So the last frame still has its size, and then ends the stack.
std::vector<HolderStacks::Call> HolderStacks::CallsIn(const wire::ShallowStack& stack) {
  constexpr size_t kLargestFrame = 32 << 10;
  padded_.resize(kLargestFrame);
  std::memcpy(padded_.data(), stack.words.data(), sizeof stack.words);
  unwind::Registers registers;
  registers.Set(arch::kPc, stack.pc);
  registers.Set(arch::kSp, stack.sp);
  registers.Set(arch::kFp, stack.fp);
  std::vector<Call> calls;
  while (calls.size() <= stack.words.size()) {
    const uint64_t address = registers.values[arch::kPc] - 1;
    const unwind::Mapping* module = modules_.At(address);
    if (module == nullptr || module->call_frames == nullptr) break;
    const unwind::FrameRule& rule = module->call_frames->RuleAt(address - module->bias);
    if (rule.kind != unwind::FrameRule::Kind::kOrdinary ||
        unwind::StepByRule(rule, registers, {stack.words_at, padded_}))
      break;
    calls.push_back({builder_.FrameOf({address, module, &rule}), registers.values[arch::kSp]});
  }
  return calls;
}

capture::StackId HolderStacks::Of(const wire::LockReleaseRecord& record,
                                  capture::StackId released) {
  if (record.acquired.pc == 0) return released;

  // What is left of the release's stack above each stack pointer.
  std::vector<std::pair<uint64_t, capture::StackId>> outer{{record.released.sp, released}};
  for (const Call& call : CallsIn(record.released)) {
    const auto [caller, frame] = tree_.RowOf(outer.back().second);
    if (call.frame != frame && call.frame != capture::FrameId{}) break;
    outer.emplace_back(call.callers_sp, call.frame == frame ? caller : outer.back().second);
  }
  for (std::vector<Call> calls = CallsIn(record.acquired); !calls.empty(); calls.pop_back()) {
    for (auto [sp, stack] : outer) {
      if (sp != calls.back().callers_sp) continue;
      for (; !calls.empty(); calls.pop_back()) stack = tree_.Extend(stack, calls.back().frame);
      return stack;
    }
  }
  return released;
}

}  // namespace dowse::collector
