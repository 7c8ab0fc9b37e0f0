// The frames and call stacks of all processes, each stored once.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <utility>

#include "capture/capture.pb.h"
#include "capture/ids.h"

namespace dowse::collector {

inline constexpr uint32_t kMaxDistinctFrames = 16'000'000;
inline constexpr uint32_t kMaxDistinctStacks = 100'000'000;

class StackTree {
 public:
  // New rows are added to `update`.
  explicit StackTree(capture::proto::Update& update);

  // The first frames are the cuts, so a wire::Marker is its own frame's id.
  static capture::FrameId FrameOf(capture::proto::Cut cut) {
    return static_cast<capture::FrameId>(cut);
  }
  // `offset` is how far the address lies into its function, if that is known.
  capture::FrameId FrameAt(capture::ModuleId module, uint64_t address, uint32_t offset = 0);

  // A frame of its own, whatever was at that address before.
  capture::FrameId AddFrame(capture::ModuleId module, uint64_t address, uint32_t offset = 0);
  bool HasFrame(uint32_t index) const { return index <= frame_count_; }

  // Frame zero is hidden, and leaves the stack as it is.
  capture::StackId Extend(capture::StackId caller, capture::FrameId frame) {
    if (frame == capture::FrameId{}) return caller;
    const auto found = stacks_.find(KeyOf(caller, frame));
    return found != stacks_.end() ? found->second : Add(caller, frame);
  }

  // Stands for every stack past a limit.
  capture::StackId Overflow() { return Extend({}, FrameOf(capture::proto::CUT_TOO_MANY_STACKS)); }

 private:
  // Two halves, since a 64-bit key would pad each entry by a third.
  using Key = std::pair<capture::StackId, capture::FrameId>;
  static Key KeyOf(capture::StackId caller, capture::FrameId frame) { return {caller, frame}; }
  capture::StackId Add(capture::StackId caller, capture::FrameId frame);

  capture::proto::Update& update_;
  uint32_t frame_count_ = 0;
  absl::flat_hash_map<std::pair<capture::ModuleId, uint64_t>, capture::FrameId> frames_;
  absl::flat_hash_map<Key, capture::StackId> stacks_;
};

}  // namespace dowse::collector
