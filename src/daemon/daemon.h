// The long-running service. Its own thread only takes requests and hands work to the recordings.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/status.h"
#include "collector/common/options.h"
#include "fleet/member.h"
#include "recording/plan.h"

namespace dowse::daemon {

struct Settings {
  std::optional<std::string> socket;
  std::string directory;
  uint64_t part_ns = 0;
  uint64_t part_bytes = 0;
  uint64_t most_disk_bytes = 0;
  collector::Guardrails guardrails;
  bool serves_perfetto = false;

  // Called from any thread.
  std::function<void(const std::string&)> note;
  std::function<void(const std::string&)> warn;

  fleet::Settings fleet;
};

// Starts the plans, and serves until SIGTERM, SIGINT or SIGHUP. All captures are then complete.
Status Serve(const Settings& settings, const std::vector<recording::Plan>& plans);

}  // namespace dowse::daemon
