#include "recording/arguments.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <map>

#include "base/files.h"
#include "base/units.h"
#include "recording/perfetto_config.h"
#include "wire/shared_memory.h"

namespace dowse::recording {
namespace {

using collector::Options;

constexpr size_t kMostTargets = 4096;

// A bare number is a rate. Zero means that the option was not given.
Result<uint32_t> ParsePeriod(std::string_view option, const std::optional<std::string>& text) {
  constexpr double kShortest = 1e5;
  constexpr double kLongest = 1e9;
  if (!text) return 0;
  const std::string lowered = absl::AsciiStrToLower(*text);
  absl::string_view number = absl::StripSuffix(lowered, "hz");
  const double scale = absl::ConsumeSuffix(&number, "k") ? 1000 : 1;
  double period = 0;
  if (double rate = 0; absl::SimpleAtod(number, &rate)) {
    period = 1e9 / (rate * scale);
  } else if (const auto time = ParseDuration(*text); time.ok()) {
    period = static_cast<double>(time->count());
  }
  if (period >= kShortest && period <= kLongest) return static_cast<uint32_t>(period);
  return Error("{}={}: give a rate from 1 to 10000, or a period from 100us to 1s", option, *text);
}

Status ApplyTimeSampling(const Arguments& arguments, Options& options) {
  const auto cpu_period_ns = ParsePeriod("--cpu", arguments.cpu);
  const auto wall_period_ns = ParsePeriod("--wall", arguments.wall);
  DOWSE_TRY(cpu_period_ns.status());
  DOWSE_TRY(wall_period_ns.status());
  if (!arguments.cpu && !arguments.wall && (arguments.no_callchain || !arguments.threads.empty())) {
    return Error("--thread and --no-callchain apply to time samples; add --cpu or --wall");
  }
  options.cpu_period_ns = arguments.cpu ? *cpu_period_ns : *wall_period_ns;
  options.wall_period_ns = *wall_period_ns;
  options.watches_locks = arguments.locks;
  options.leaf_only = arguments.no_callchain;
  options.threads = arguments.threads;
  return {};
}

Status ApplyHeapSampling(const Arguments& arguments, Options& options) {
  options.seed = arguments.seed;
  if (arguments.no_heap) {
    options.ignores_heap = true;
    options.heaps.reset();
  }
  if (arguments.exact || arguments.interval) options.widens_below_bytes = 0;
  if (arguments.exact) {
    options.interval = 0;
  } else if (arguments.interval && absl::EqualsIgnoreCase(*arguments.interval, "auto")) {
    options.interval.reset();
  } else if (arguments.interval) {
    const auto interval =
        ParseSizeOption("--interval", *arguments.interval, 1, wire::kMaxIntervalBytes);
    DOWSE_TRY(interval.status());
    options.interval = *interval == 1 ? 0 : *interval;  // In other profilers too, 1 means "all".
  }
  if (arguments.buffer) {
    const auto buffer = ParseSizeOption("--buffer", *arguments.buffer, 1, wire::kMaxRingBytes);
    DOWSE_TRY(buffer.status());
    options.ring_bytes = std::bit_ceil(std::max<uint64_t>(*buffer, wire::kMinRingBytes));
  }
  return {};
}

// The program waits for dowse only if the user has asked for every record.
Status ApplyWhenFull(const Arguments& arguments, Options& options) {
  using wire::WhenFull;
  const bool wants_all = options.finds_leaks || options.interval == uint64_t{0};
  if (!arguments.when_full) {
    if (wants_all && options.when_full == WhenFull::kAdapt) options.when_full = WhenFull::kWait;
    return {};
  }
  const std::map<std::string, WhenFull> policies{{"adapt", WhenFull::kAdapt},
                                                 {"wait", WhenFull::kWait},
                                                 {"drop", WhenFull::kDrop},
                                                 {"stop", WhenFull::kStop}};
  const auto policy = policies.find(*arguments.when_full);
  if (policy == policies.end()) return Error("--when-full must be adapt, wait, drop or stop");
  if (wants_all && policy->second == WhenFull::kAdapt)
    return Error("--when-full adapt samples less, so it cannot go with --exact or --leaks");
  options.when_full = policy->second;
  return {};
}

Status ApplyLeaks(const Arguments& arguments, Use use, Options& options) {
  options.finds_leaks = arguments.leaks;
  if (!arguments.leaks) return {};
  if (options.ignores_heap) return Error("--leaks needs malloc's heap to be recorded");
  if (arguments.no_ptrace) return Error("--leaks stops the program by ptrace; drop --no-ptrace");
  if (use == Use::kRun && !arguments.interval && !arguments.config_path) options.interval = 0;
  return {};
}

Status ApplyPools(const Arguments& arguments, Options& options) {
  auto pools = patching::ParsePools(arguments.allocators);
  DOWSE_TRY(pools.status());
  options.pools = *std::move(pools);
  if (!options.pools.empty() && options.ignores_heap)
    return Error("--allocator needs malloc's heap to be recorded");
  return {};
}

Status ApplyTimes(const Arguments& arguments, Plan& plan) {
  const auto duration_ns = ParseTimeOption("--duration", arguments.duration);
  const auto period_ns = ParseTimeOption("--dump-every", arguments.dump_every);
  const auto phase_ns = ParseTimeOption("--dump-after", arguments.dump_after);
  for (const Status& status : {duration_ns.status(), period_ns.status(), phase_ns.status()})
    DOWSE_TRY(status);
  if (*duration_ns == uint64_t{0}) return Error("--duration must be more than zero");
  if (period_ns->value_or(UINT64_MAX) < kShortestDumpPeriod)
    return Error("--dump-every must be at least {}", FormatDuration(kShortestDumpPeriod));
  if (*duration_ns) plan.duration_ns = *duration_ns;
  if (*period_ns) plan.options.first_dump_ns = plan.options.dump_period_ns = **period_ns;
  if (*phase_ns) plan.options.first_dump_ns = **phase_ns;
  return {};
}

Status ApplyTargets(const Arguments& arguments, Rule& rule) {
  const Rule typed{arguments.pids,     arguments.names,  arguments.executables,     arguments.all,
                   rule.takes_running, rule.takes_later, rule.least_anonymous_bytes};
  if (!typed.empty()) rule = typed;
  rule.takes_running &= !arguments.no_running;
  rule.takes_later = arguments.later.value_or(rule.takes_later || arguments.no_running);
  if (rule.empty()) return Error("no process is named; give a PID, --name, --exe or --all");
  if (rule.pids.size() + rule.names.size() + rule.executables.size() > kMostTargets)
    return Error("at most {} processes can be named", kMostTargets);
  if (std::ranges::count(rule.names, "") + std::ranges::count(rule.executables, "") != 0)
    return Error("--name and --exe cannot be empty");
  if (const auto bad = std::ranges::find_if(rule.pids, [](pid_t pid) { return pid <= 0; });
      bad != rule.pids.end())
    return Error("{} is not a pid", *bad);
  if (!rule.takes_running && !rule.watches())
    return Error("leaving out running processes takes --name, --exe or --all, for later ones");
  return {};
}

}  // namespace

Result<uint64_t> ParseSizeOption(std::string_view option, const std::string& text, uint64_t least,
                                 uint64_t most) {
  auto bytes = ParseSize(text);
  if (!bytes.ok()) return Error("{}: {}", option, MessageOf(bytes.status()));
  if (*bytes < least || *bytes > most) {
    return Error("{} must be between {} and {}, not {}", option,
                 FormatBytes(static_cast<double>(least)), FormatBytes(static_cast<double>(most)),
                 text);
  }
  return bytes;
}

Result<std::optional<uint64_t>> ParseTimeOption(std::string_view option,
                                                const std::optional<std::string>& text) {
  if (!text) return std::optional<uint64_t>();
  const auto time = ParseDuration(*text);
  if (!time.ok()) return Error("{}: {}", option, MessageOf(time.status()));
  return std::optional<uint64_t>(time->count());
}

Status ParseGuardrails(const Text& max_memory, const Text& max_cpu,
                       collector::Guardrails& guardrails) {
  if (max_memory) {
    const auto bytes = ParseSizeOption("--max-memory", *max_memory, 1 << 20, uint64_t{1} << 50U);
    DOWSE_TRY(bytes.status());
    guardrails.memory_bytes = *bytes;
  }
  if (!max_cpu) return {};
  absl::string_view text = absl::StripAsciiWhitespace(*max_cpu);
  if (double percent = 0;
      absl::ConsumeSuffix(&text, "%") && absl::SimpleAtod(text, &percent) && percent > 0) {
    guardrails.cpu_share = percent / 100;
  } else if (const auto time = ParseDuration(*max_cpu); time.ok() && time->count() > 0) {
    guardrails.cpu_ns = time->count();
  } else {
    return Error("--max-cpu {}: give a time such as 60s, or a share of one core such as 20%",
                 *max_cpu);
  }
  return {};
}

Status Localize(Arguments& arguments) {
  for (std::string& path : arguments.executables) {
    std::error_code error;
    const bool is_path =
        path.find('/') != std::string::npos || std::filesystem::is_regular_file(path, error);
    // It may be a path in a container, or one that is yet to be installed.
    if (is_path)
      path =
          std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error).string();
  }
  if (!arguments.config_path) return {};
  const auto config = ReadSmallFile(*arguments.config_path, kMostConfigBytes);
  arguments.config = config.value_or("");
  return config.status();
}

Result<Plans> MakePlans(const Arguments& arguments, Use use) {
  Result<Plans> made = arguments.config_path
                           ? ReadPerfettoConfig(*arguments.config_path, arguments.config)
                           : Plans{{Plan{.rule = {.takes_later = use == Use::kDaemon}}}};
  DOWSE_TRY(made.status());
  if (use != Use::kDaemon && made->plans.size() > 1)
    return Error("{} asks for {} heap profiles; keep one, or give it to `dowse daemon`",
                 arguments.config_path.value_or(""), made->plans.size());
  for (Plan& plan : made->plans) {
    DOWSE_TRY(ApplyTimeSampling(arguments, plan.options));
    DOWSE_TRY(ApplyHeapSampling(arguments, plan.options));
    DOWSE_TRY(ApplyLeaks(arguments, use, plan.options));
    DOWSE_TRY(ApplyPools(arguments, plan.options));
    DOWSE_TRY(ApplyWhenFull(arguments, plan.options));
    DOWSE_TRY(ApplyTimes(arguments, plan));
    DOWSE_TRY(ParseGuardrails(arguments.max_memory, arguments.max_cpu, plan.options.guardrails));
    if (use != Use::kRun) DOWSE_TRY(ApplyTargets(arguments, plan.rule));
    plan.options.is_attaching = use != Use::kRun;
    plan.options.follows_children = !arguments.no_children;
    plan.may_ptrace = !arguments.no_ptrace;
  }
  return made;
}

}  // namespace dowse::recording
