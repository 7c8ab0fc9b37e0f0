// The frames and call stacks of all processes, each stored once.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <utility>

#include "base/ids.h"
#include "capture/capture.pb.h"
#include "capture/ids.h"

namespace dowse::capture {

inline constexpr uint32_t kMaxDistinctFrames = 16'000'000;
inline constexpr uint32_t kMaxDistinctStacks = 100'000'000;

class StackTree {
 public:
  struct FrameRow {
    uint64_t address = 0;
    ModuleId module{};
    uint32_t offset = 0;
  };
  struct Rows {
    Table<FrameId, FrameRow> frames;
    Table<StackId, std::pair<StackId, FrameId>> stacks;  // The caller, and the innermost frame.
  };

  // New rows are added to `update`.
  explicit StackTree(proto::Update& update);

  // The first frames are the cuts, so a wire::Marker is its own frame's id.
  static FrameId FrameOf(proto::Cut cut) { return static_cast<FrameId>(cut); }
  // `offset` is how far the address lies into its function, if that is known.
  FrameId FrameAt(ModuleId module, uint64_t address, uint32_t offset = 0);

  // A frame of its own, whatever was at that address before.
  FrameId AddFrame(ModuleId module, uint64_t address, uint32_t offset = 0);
  const FrameRow& RowOf(FrameId frame) const { return frame_rows_[frame]; }
  size_t frame_count() const { return frame_rows_.size(); }

  // The caller, and the innermost frame.
  const std::pair<StackId, FrameId>& RowOf(StackId stack) const { return stack_rows_[stack]; }

  // Frame zero is hidden, and leaves the stack as it is.
  StackId Extend(StackId caller, FrameId frame) {
    if (frame == FrameId{}) return caller;
    const auto found = stacks_.find(KeyOf(caller, frame));
    return found != stacks_.end() ? found->second : Add(caller, frame);
  }

  // How many of their outermost frames two stacks share.
  size_t CommonDepth(StackId one, StackId other) const;

  // Stands for every stack past a limit.
  StackId Overflow() { return Extend({}, FrameOf(proto::CUT_TOO_MANY_STACKS)); }

  // For a new file. Forgets everything, and returns what the ids meant.
  Rows StartOver();

  uint64_t held_bytes() const;

 private:
  // Two halves, since a 64-bit key would pad each entry by a third.
  using Key = std::pair<StackId, FrameId>;
  static Key KeyOf(StackId caller, FrameId frame) { return {caller, frame}; }
  StackId Add(StackId caller, FrameId frame);
  void AddCuts();

  proto::Update& update_;
  Table<FrameId, FrameRow> frame_rows_;
  absl::flat_hash_map<std::pair<ModuleId, uint64_t>, FrameId> frames_;
  absl::flat_hash_map<Key, StackId> stacks_;
  Table<StackId, Key> stack_rows_;
};

}  // namespace dowse::capture
