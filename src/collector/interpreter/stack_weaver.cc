#include "collector/interpreter/stack_weaver.h"

#include <algorithm>

#include "capture/footprint.h"

namespace dowse::collector {

using capture::FrameId;
using capture::StackId;

InterpretedStackId StackWeaver::Extend(const Call& call) {
  const uint64_t key =
      uint64_t{IndexOf(call.caller)} << 32U | IndexOf(call.frame) << 1U | (call.is_entry ? 1U : 0U);
  if (const auto known = ids_.find(key); known != ids_.end()) return known->second;
  if (calls_.size() >= capture::kMaxDistinctStacks) return {};
  return ids_[key] = calls_.Add(call);
}

StackId StackWeaver::Weave(StackId native, InterpretedStackId interpreted) {
  if (interpreted == InterpretedStackId{}) return native;
  const auto [entry, is_new] = woven_.try_emplace({native, interpreted});
  if (is_new) entry->second = WeaveAnew(native, interpreted);
  return entry->second;
}

bool StackWeaver::HasEvaluator(StackId native) {
  ListNative(native);
  return !evaluators_.In(native_, 1).empty();
}

void StackWeaver::ListNative(StackId native) {
  native_.clear();
  for (; native != StackId{}; native = tree_.RowOf(native).first)
    native_.push_back(tree_.RowOf(native).second);
}

StackId StackWeaver::WeaveAnew(StackId native, InterpretedStackId interpreted) {
  ListNative(native);
  size_t groups = 0;
  for (auto at = interpreted; at != InterpretedStackId{}; at = calls_[at].caller)
    groups += calls_[at].is_entry || calls_[at].caller == InterpretedStackId{} ? 1 : 0;
  const std::vector<size_t> calls = evaluators_.In(native_, groups);

  // The groups that find no call are from where the native stack has its gap. The calls beyond the
  // gap have the outermost groups.
  const auto is_gap = [this](FrameId frame) {
    return tree_.RowOf(frame).module == capture::ModuleId{} &&
           frame != capture::StackTree::FrameOf(capture::proto::CUT_IN_AGENT);
  };
  size_t gap = std::ranges::find_if(native_, is_gap) - native_.begin();
  if (gap == native_.size()) gap = calls.empty() ? 0 : calls.back();
  const size_t inner = std::ranges::lower_bound(calls, gap) - calls.begin();
  const size_t unpaired = groups - std::min(groups, calls.size());
  std::vector<size_t> places = calls;
  places.insert(places.begin() + static_cast<ptrdiff_t>(inner), unpaired, gap);

  frames_.clear();
  size_t next = 0;
  for (size_t group = 0; group < groups; ++group) {
    while (next < places[group]) frames_.push_back(native_[next++]);
    for (bool is_last = false; !is_last && interpreted != InterpretedStackId{};
         interpreted = calls_[interpreted].caller) {
      frames_.push_back(calls_[interpreted].frame);
      is_last = calls_[interpreted].is_entry;
    }
  }
  while (next < native_.size()) frames_.push_back(native_[next++]);
  return builder_.StackOf(capture::proto::CUT_NONE, frames_);
}

StackWeaver::Calls StackWeaver::StartOver() {
  evaluators_.StartOver();
  builder_.StartOver();
  ids_ = decltype(ids_)();
  woven_ = decltype(woven_)();
  return std::exchange(calls_, {});
}

uint64_t StackWeaver::held_bytes() const {
  return capture::FootprintOf(ids_) + capture::FootprintOf(woven_) + calls_.size() * sizeof(Call);
}

}  // namespace dowse::collector
