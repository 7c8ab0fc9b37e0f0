#include "collector/interpreter/evaluators.h"

#include <algorithm>
#include <array>
#include <utility>

namespace dowse::collector {
namespace {

std::pair<unsigned, int64_t> FrameSizeAt(unwind::CallFrames& rules, uint64_t address) {
  const unwind::FrameRule& rule = rules.RuleAt(address);
  return {rule.cfa_register, rule.cfa_offset};
}

}  // namespace

std::vector<size_t> Evaluators::In(std::span<const capture::FrameId> frames, size_t expected) {
  const auto certain = static_cast<size_t>(std::ranges::count_if(
      frames, [this](capture::FrameId frame) { return LikenessOf(frame) == Likeness::kSame; }));
  size_t missing = expected - std::min(expected, certain);
  std::vector<size_t> places;
  // The rare parts of other functions are mostly near the leaf.
  for (size_t place = frames.size(); place-- != 0;) {
    const Likeness likeness = LikenessOf(frames[place]);
    if (likeness == Likeness::kNone || (likeness == Likeness::kRarePart && missing == 0)) continue;
    if (likeness == Likeness::kRarePart) --missing;
    places.push_back(place);
  }
  // A signal has found the innermost before its first frame or after its last.
  if (places.size() == expected + 1 && places.back() == 0) places.pop_back();
  std::ranges::reverse(places);
  return places;
}

Evaluators::Likeness Evaluators::LikenessOf(capture::FrameId frame) {
  if (IndexOf(frame) >= by_frame_.size()) by_frame_.resize(IndexOf(frame) + 1);
  Likeness& likeness = by_frame_[IndexOf(frame)];
  if (likeness == Likeness::kNotKnown) likeness = Judge(tree_.RowOf(frame));
  return likeness;
}

Evaluators::Likeness Evaluators::Judge(const capture::StackTree::FrameRow& row) {
  OpenBinary* binary = modules_.BinaryOf(row.module);
  if (binary == nullptr) return Likeness::kNone;
  const auto [entry, is_new] = functions_.try_emplace(row.module);
  if (is_new) entry->second = elf::FindExport(*binary->file, capture::kPythonEvaluator);
  if (!entry->second) return Likeness::kNone;
  const auto [start, bytes] = *entry->second;
  if (row.address - start < bytes) return Likeness::kSame;

  // Such a part begins with the whole frame in place. The median passes over pushes and returns.
  std::array<std::pair<unsigned, int64_t>, 5> sizes;
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = FrameSizeAt(binary->call_frames, start + bytes * (i + 1) / (sizes.size() + 1));
  std::ranges::sort(sizes);
  const uint64_t part = binary->call_frames.FunctionStart(row.address);
  return part != 0 && FrameSizeAt(binary->call_frames, part) == sizes[sizes.size() / 2]
             ? Likeness::kRarePart
             : Likeness::kNone;
}

void Evaluators::StartOver() {
  functions_.clear();
  by_frame_.clear();
}

}  // namespace dowse::collector
