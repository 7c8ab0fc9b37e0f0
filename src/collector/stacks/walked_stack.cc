#include "collector/stacks/walked_stack.h"

namespace dowse::collector {

static_assert(IndexOf(wire::Marker::kLast) == capture::proto::CUT_UNSUPPORTED_RULE);

bool WalkedStack::Apply(wire::StackChange change, const void* words, FrameNumbers& frame_numbers,
                        GeneratedCode& generated_code, capture::StackTree& tree) {
  constexpr size_t kDeepestPath = wire::kMaxFrames + 3;
  if (change.kept_frames >= path_.size()) return false;
  path_.resize(change.kept_frames + 1);
  const auto* word = static_cast<const uint32_t*>(words);
  for (const uint32_t* const end = word + change.word_count; word != end; ++word) {
    capture::FrameId frame{};
    if (frame_numbers.Has(*word)) [[likely]] {
      frame = frame_numbers.FrameOf(*word);
    } else {
      if (*word < wire::kRawAddressFlag || ++word == end) return false;
      frame = generated_code.FrameAt(uint64_t{word[-1] - wire::kRawAddressFlag} << 32U | *word);
    }
    if (path_.size() == kDeepestPath) return false;
    path_.push_back(tree.Extend(path_.back(), frame));
  }
  return true;
}

}  // namespace dowse::collector
