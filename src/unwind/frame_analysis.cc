#include "unwind/frame_analysis.h"

#include <dwarf.h>

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "arch/decoder.h"
#include "arch/registers.h"
#include "arch/signal_frame.h"

namespace dowse::unwind {
namespace {

using arch::Effect;

// What a register held at the start, plus a constant.
struct Symbolic {
  unsigned base = Effect::kUnknown;
  int64_t offset = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): it means a zero that the compiler wrote.
  auto operator<=>(const Symbolic&) const = default;
};

// One way through the code.
class CodePath {
 public:
  explicit CodePath(uint64_t start) : pc(start) {}

  void Apply(const Effect& effect) {
    Symbolic value = effect.base == arch::kSp ? sp_ : effect.base == arch::kFp ? fp_ : Symbolic{};
    value.offset += effect.offset;
    if (effect.kind == Effect::Kind::kStore) {
      stored_[value] = effect.number == arch::kFp ? fp_ : Symbolic{};
      return;
    }
    if (effect.kind == Effect::Kind::kLoad) {
      // What the path itself has saved was still in its register at the start.
      const auto stored = stored_.find(value);
      loaded_.erase(effect.number);
      if (stored == stored_.end()) loaded_[effect.number] = value;
      value = stored != stored_.end() ? stored->second : Symbolic{};
    }
    has_moved_sp_ |= effect.number == arch::kSp;
    if (effect.number == arch::kSp) sp_ = value;
    if (effect.number == arch::kFp) fp_ = value;
  }

  void NoteCall() {
    if (!highest_call_ || highest_call_->base != sp_.base || highest_call_->offset < sp_.offset)
      highest_call_ = sp_;
  }

  // A function that has made a call has something to take off the stack. If not, the call never
  // returns, and the path has run on into the next function.
  bool HasLeftFrame() const {
    return !highest_call_ || highest_call_->base != sp_.base || highest_call_->offset < sp_.offset;
  }
  bool has_called() const { return highest_call_.has_value(); }
  bool has_moved_sp() const { return has_moved_sp_; }

  // At a return.
  std::optional<FrameRule> Rule() const {
    if (sp_.base == Effect::kUnknown || !HasLeftFrame()) return std::nullopt;
    const int64_t pushed = arch::kCallPushesReturnAddress ? -arch::kReturnAddressOffset : 0;
    FrameRule rule{FrameRule::Kind::kOrdinary, sp_.base, sp_.offset + pushed};
    for (const auto& [number, slot] : loaded_) {
      const bool is_link = number == arch::kReturnColumn;
      if (slot.base != sp_.base && is_link) return std::nullopt;
      if (slot.base == sp_.base && (is_link || (arch::kCalleeSaved >> number & 1U) != 0))
        rule.saved.push_back({is_link ? arch::kPc : number, slot.offset - rule.cfa_offset, {}});
    }
    if (arch::kCallPushesReturnAddress) {
      rule.saved.push_back({arch::kPc, arch::kReturnAddressOffset, {}});
    } else if (!loaded_.contains(arch::kReturnColumn)) {
      rule.saved.push_back({arch::kPc, 0, {{DW_OP_regx, arch::kReturnColumn, 0}}});
    }
    return rule;
  }

  uint64_t pc;

 private:
  Symbolic sp_{arch::kSp};
  Symbolic fp_{arch::kFp};
  bool has_moved_sp_ = false;
  std::optional<Symbolic> highest_call_;
  std::map<Symbolic, Symbolic> stored_;
  std::map<unsigned, Symbolic> loaded_;
};

}  // namespace

FrameRule AnalyseFrame(uint64_t start, bool follows_call,
                       absl::FunctionRef<std::string(uint64_t)> read) {
  using Kind = arch::Instruction::Kind;
  constexpr size_t kMostInstructions = 8192;
  arch::Decoder decoder;
  std::vector<CodePath> paths{CodePath(start)};
  if (follows_call) paths[0].NoteCall();
  std::set<uint64_t> seen;
  bool may_return = false;
  while (!paths.empty() && seen.size() < kMostInstructions) {
    CodePath& path = paths.back();
    const std::string code = seen.insert(path.pc).second ? read(path.pc) : "";
    const auto instruction = decoder.Decode(code, path.pc);
    if (!instruction) {
      may_return |= !code.empty();
      paths.pop_back();
      continue;
    }
    for (const Effect& effect : instruction->effects()) path.Apply(effect);
    if (instruction->kind == Kind::kCall) path.NoteCall();
    const bool is_indirect_jump = instruction->kind == Kind::kJump && !instruction->is_direct;
    // Such a jump is a switch, or a call that ends the function.
    if (instruction->kind == Kind::kReturn ||
        (is_indirect_jump && (path.has_called() || instruction->is_relative))) {
      if (std::optional<FrameRule> rule = path.Rule()) return *std::move(rule);
    }
    may_return |= is_indirect_jump && !path.has_moved_sp();
    const bool jumps = instruction->is_direct && instruction->kind != Kind::kCall;
    path.pc = jumps ? instruction->target : instruction->end();
    if (!jumps && !instruction->falls_through()) paths.pop_back();
    if (jumps && instruction->falls_through())
      paths.emplace_back(CodePath(path)).pc = instruction->end();
  }
  const bool never_returns = paths.empty() && follows_call && !may_return;
  return {never_returns ? FrameRule::Kind::kRoot : FrameRule::Kind::kNoInformation};
}

FrameRule SignalReturnRule() {
  const auto saved_value = [](unsigned number) {
    return std::vector<Operation>{
        {DW_OP_bregx, arch::kSp, arch::kSignalContextOffset + arch::PlaceInContext(number)},
        {DW_OP_deref, 0, 0}};
  };
  FrameRule rule{.kind = FrameRule::Kind::kSignal, .cfa_expression = saved_value(arch::kSp)};
  for (unsigned number = 0; number < arch::kRegisterCount; ++number) {
    if (number != arch::kSp) rule.saved.push_back({number, 0, saved_value(number)});
  }
  return rule;
}

}  // namespace dowse::unwind
