// Stands in for the command while it runs: passes on its signals, its stops and its exit status.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>

#include "capture/capture.pb.h"
#include "cli/launch/signal_witness.h"

namespace dowse::cli {

struct Supervision {
  std::optional<uint64_t> duration_ns;
  bool waits_for_descendants = false;
  std::function<void(pid_t pid, int wait_status)> on_reaped;

  // Called once, on another thread, with the ending for processes that still run.
  std::function<void(capture::proto::Ending)> finish;
};

// Returns the command's exit status, once it has ended and `finish` has returned.
int Supervise(pid_t command, SignalWitness& witness, const Supervision& supervision);

}  // namespace dowse::cli
