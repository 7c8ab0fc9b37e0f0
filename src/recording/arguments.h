// The options of a recording as they were typed, and their conversion to plans. The daemon takes
// this form from its clients, so all checks are here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "recording/plan.h"

namespace dowse::recording {

using Text = std::optional<std::string>;

struct Arguments {
  Text duration;
  Text interval;
  Text buffer;
  Text when_full;
  Text cpu;
  Text wall;
  Text dump_every;
  Text dump_after;
  Text max_memory;
  Text max_cpu;
  std::vector<std::string> threads;
  std::vector<std::string> allocators;
  uint64_t seed = 0;
  bool no_heap = false;
  bool no_callchain = false;
  bool exact = false;
  bool leaks = false;
  bool locks = false;
  bool no_children = false;

  std::vector<int32_t> pids;
  std::vector<std::string> names;
  std::vector<std::string> executables;
  bool all = false;
  bool no_running = false;
  bool no_ptrace = false;
  std::optional<bool> later;

  Text config_path;  // Other options override what the file says.
  std::string config;

  bool operator==(const Arguments&) const = default;
};

// Reads the config file and resolves paths, which depends on where the user is.
Status Localize(Arguments& arguments);

enum class Use : uint8_t { kRun, kAttach, kDaemon };
Result<Plans> MakePlans(const Arguments& arguments, Use use);

Result<std::optional<uint64_t>> ParseTimeOption(std::string_view option, const Text& text);
Result<uint64_t> ParseSizeOption(std::string_view option, const std::string& text, uint64_t least,
                                 uint64_t most);
Status ParseGuardrails(const Text& max_memory, const Text& max_cpu,
                       collector::Guardrails& guardrails);

}  // namespace dowse::recording
