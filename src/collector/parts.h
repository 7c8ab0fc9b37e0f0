// Makes each file of a rotated recording stand by itself.
//
// Agents hold frame ids, so frames, stacks and names keep their numbers and every file repeats
// them. Processes and threads are numbered afresh in each file, and its time starts at zero.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>

#include "capture/capture.pb.h"

namespace dowse::collector {

class Parts {
 public:
  // Rewrites an update for the present file.
  void Translate(capture::proto::Update& update);

  // The first update of a file that begins at `time_ns`. `snapshot` has what is still running.
  capture::proto::Update Begin(uint64_t time_ns, const capture::proto::Update& snapshot);

  uint64_t start_ns() const { return start_ns_; }
  bool has_processes() const { return !processes_.empty(); }

 private:
  using Numbers = absl::flat_hash_map<uint32_t, uint32_t>;

  void Renumber(capture::proto::Update& update);
  void ShiftTimes(capture::proto::Update& update) const;

  capture::proto::Update repeated_;
  Numbers processes_;
  Numbers threads_;
  uint64_t start_ns_ = 0;
};

}  // namespace dowse::collector
