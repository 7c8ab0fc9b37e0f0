// What to record, and how.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/common/options.h"
#include "recording/rule.h"

namespace dowse::recording {

struct Plan {
  collector::Options options;
  Rule rule;
  std::optional<uint64_t> duration_ns;
  bool may_ptrace = true;

  // Both are for a trace of Perfetto's.
  bool keeps_refusals = false;  // There is a capture even if no process could be attached to.
  bool dumps_at_peak = false;
};

// A Perfetto config can ask for several recordings.
struct Plans {
  std::vector<Plan> plans;
  std::vector<std::string> warnings;
};

}  // namespace dowse::recording
