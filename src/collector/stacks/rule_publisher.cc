#include "collector/stacks/rule_publisher.h"

#include <dwarf.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <span>

#include "arch/registers.h"

namespace dowse::collector {
namespace {

using unwind::FrameRule;
using wire::Step;
using wire::WalkRule;

std::optional<uint64_t> InWords(int64_t bytes, uint64_t limit) {
  if (bytes < 0 || bytes % 8 != 0 || static_cast<uint64_t>(bytes / 8) > limit) return std::nullopt;
  return bytes / 8;
}

// The offset, if the expression is *(fp + offset).
std::optional<int64_t> LoadFromFp(std::span<const unwind::Operation> expression) {
  if (expression.size() != 2 || expression[0].code != DW_OP_breg0 + arch::kFp ||
      expression[1].code != DW_OP_deref) {
    return std::nullopt;
  }
  const auto [code, offset, unused] = expression[0];
  return static_cast<int64_t>(offset);
}

int64_t Negated(int64_t value) { return static_cast<int64_t>(-static_cast<uint64_t>(value)); }

const FrameRule::Saved* SavedAs(const FrameRule& rule, unsigned number) {
  const auto found = std::ranges::find(rule.saved, number, &FrameRule::Saved::number);
  return found != rule.saved.end() ? &*found : nullptr;
}

// From the CFA. Zero if the frame has no place for fp, and nothing if no WalkRule can say where the
// return address is.
std::optional<int64_t> PlaceForFp(const FrameRule::Saved& pc, const FrameRule::Saved* fp) {
  const bool is_on_stack = pc.expression.empty();
  const int64_t own = fp != nullptr ? fp->offset : 0;
  if (arch::kCallPushesReturnAddress)
    return is_on_stack && pc.offset == arch::kReturnAddressOffset ? std::optional(own)
                                                                  : std::nullopt;
  if (is_on_stack) {
    const int64_t beside = Negated(8 + Negated(pc.offset));
    return beside < 0 && (fp == nullptr || own == beside) ? std::optional(beside) : std::nullopt;
  }
  const auto [code, number, unused] = pc.expression[0];
  return code == DW_OP_regx && number == arch::kReturnColumn && fp == nullptr ? std::optional(own)
                                                                              : std::nullopt;
}

WalkRule ReduceOrdinary(const FrameRule& rule) {
  constexpr WalkRule kNeedsCopy{.step = Step::kNeedsCopy};
  const FrameRule::Saved* pc = SavedAs(rule, arch::kPc);
  const FrameRule::Saved* fp = SavedAs(rule, arch::kFp);
  const std::optional<int64_t> place = pc != nullptr ? PlaceForFp(*pc, fp) : std::nullopt;
  if (!place) return kNeedsCopy;

  if (!rule.cfa_expression.empty()) {
    const auto offset = LoadFromFp(rule.cfa_expression);
    const auto words = offset ? InWords(Negated(*offset), WalkRule::kMaxCfaWords) : std::nullopt;
    if (!arch::kCallPushesReturnAddress || !words || fp == nullptr ||
        LoadFromFp(fp->expression) != 0)
      return kNeedsCopy;
    return WalkRule{.step = Step::kRealigned, .saved_fp_words = 2, .cfa_words = *words};
  }
  const auto cfa_words = InWords(rule.cfa_offset, WalkRule::kMaxCfaWords);
  const auto fp_words = InWords(Negated(*place), WalkRule::kMaxFpWords);
  if ((rule.cfa_register != arch::kSp && rule.cfa_register != arch::kFp) || !cfa_words ||
      !fp_words || (fp != nullptr && *fp_words == 0)) {
    return kNeedsCopy;
  }
  return WalkRule{.step = rule.cfa_register == arch::kSp ? Step::kFromSp : Step::kFromFp,
                  .saved_fp_words = *fp_words,
                  .saves_only_link = *fp_words != 0 && fp == nullptr,
                  .cfa_words = *cfa_words};
}

WalkRule Reduce(const FrameRule& rule) {
  switch (rule.kind) {
    case FrameRule::Kind::kNoInformation:
      return wire::kFramePointerRule;
    case FrameRule::Kind::kOrdinary:
      return ReduceOrdinary(rule);
    case FrameRule::Kind::kSignal:
      return WalkRule{.step = Step::kSignal};
    default:
      return WalkRule{.step = Step::kRoot};
  }
}

}  // namespace

WalkRule ReduceForAgent(const FrameRule* rule, uint32_t frame) {
  WalkRule reduced = rule != nullptr ? Reduce(*rule) : WalkRule{.step = Step::kNeedsCopy};
  reduced.frame = frame;
  return reduced;
}

void RulePublisher::Publish(uint64_t address, uint64_t stamp, WalkRule rule) {
  if (stamp == wire::kExhaustedStamp || address - 1 >= wire::kRuleAddressMask) return;
  const auto [entry, is_new] = rules_.try_emplace(address);
  // A thread that has just matched a newer stamp must not then read an older library's rule.
  if (!is_new && entry->second.stamp > stamp) return;
  entry->second = {stamp, rule};
  const bool fits = Write(address, entry->second);
  if (!fits || rules_.size() * 3 > wire::RuleCapacity(level_)) Grow();
}

bool RulePublisher::Write(uint64_t address, const Stamped& stamped) {
  uint64_t key = 0;
  wire::RuleEntry* entry = wire::RuleLevel(memory_.rules, level_).Slot(address, key);
  if (entry == nullptr) return false;
  entry->rule.store(std::bit_cast<uint64_t>(stamped.rule), std::memory_order_relaxed);
  entry->key.store(address | stamped.stamp << wire::kStampShift, std::memory_order_release);
  return true;
}

// A rule that finds no room at the last level is left out, and the agent sends copies instead.
void RulePublisher::Grow() {
  if (level_ + 1 == wire::kRuleLevels) return;
  ++level_;
  for (const auto& [address, stamped] : rules_) Write(address, stamped);
  memory_.header.rule_level.store(level_, std::memory_order_release);
}

}  // namespace dowse::collector
