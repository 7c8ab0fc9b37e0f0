// Makes each file of a rotated recording stand by itself: its processes are numbered from one, and
// its time starts at zero. All other ids start over by themselves; see renumbering.h.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>

#include "capture/capture.pb.h"

namespace dowse::collector {

class FileRebaser {
 public:
  // Later updates are for a file that begins at `time_ns`.
  void Begin(uint64_t time_ns);

  // Rewrites an update for the present file.
  void Translate(capture::proto::Update& update);

  uint64_t start_ns() const { return start_ns_; }
  bool has_processes() const { return !processes_.empty(); }

 private:
  void RenumberProcesses(capture::proto::Update& update);
  void ShiftTimes(capture::proto::Update& update) const;

  absl::flat_hash_map<uint32_t, uint32_t> processes_;
  uint64_t start_ns_ = 0;
};

}  // namespace dowse::collector
