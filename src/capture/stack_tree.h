// The frames and call stacks of all processes, each stored once.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <utility>

#include "capture/capture.pb.h"
#include "capture/ids.h"

namespace dowse::capture {

inline constexpr uint32_t kMaxDistinctFrames = 16'000'000;
inline constexpr uint32_t kMaxDistinctStacks = 100'000'000;

class StackTree {
 public:
  // New rows are added to `update`.
  explicit StackTree(proto::Update& update);

  // The first frames are the cuts, so a wire::Marker is its own frame's id.
  static FrameId FrameOf(proto::Cut cut) { return static_cast<FrameId>(cut); }
  // `offset` is how far the address lies into its function, if that is known.
  FrameId FrameAt(ModuleId module, uint64_t address, uint32_t offset = 0);

  // A frame of its own, whatever was at that address before.
  FrameId AddFrame(ModuleId module, uint64_t address, uint32_t offset = 0);
  bool HasFrame(uint32_t index) const { return index <= frame_count_; }

  // Frame zero is hidden, and leaves the stack as it is.
  StackId Extend(StackId caller, FrameId frame) {
    if (frame == FrameId{}) return caller;
    const auto found = stacks_.find(KeyOf(caller, frame));
    return found != stacks_.end() ? found->second : Add(caller, frame);
  }

  // Stands for every stack past a limit.
  StackId Overflow() { return Extend({}, FrameOf(proto::CUT_TOO_MANY_STACKS)); }

 private:
  // Two halves, since a 64-bit key would pad each entry by a third.
  using Key = std::pair<StackId, FrameId>;
  static Key KeyOf(StackId caller, FrameId frame) { return {caller, frame}; }
  StackId Add(StackId caller, FrameId frame);

  proto::Update& update_;
  uint32_t frame_count_ = 0;
  absl::flat_hash_map<std::pair<ModuleId, uint64_t>, FrameId> frames_;
  absl::flat_hash_map<Key, StackId> stacks_;
};

}  // namespace dowse::capture
