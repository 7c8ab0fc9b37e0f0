// Measures what a recording's processes hold together. Their RSS cannot be added up, since it
// counts the pages that they share in each of them, so this adds up PSS.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <vector>

#include "capture/capture.pb.h"
#include "collector/common/clock.h"

namespace dowse::collector {

class FootprintMonitor {
 public:
  struct Process {
    pid_t pid;
    uint64_t resident_bytes;
  };

  // Call it often, with all that are running. It does only what is due, and a little at a time.
  void Look(std::span<const Process> processes, const Clock& clock, capture::proto::Update& update);

  // For a new file.
  void StartOver() { most_resident_bytes_ = 0; }

 private:
  bool IsDue(uint64_t resident_bytes, uint64_t now_ns) const;

  std::vector<pid_t> waiting_;
  std::vector<Process> measured_;
  capture::proto::Footprint footprint_;
  uint64_t work_ns_ = 0;
  uint64_t rest_until_ns_ = 0;
  uint64_t most_resident_bytes_ = 0;
  uint64_t cpu_ns_ = 0;  // Of all the processes, at the last look.
};

}  // namespace dowse::collector
