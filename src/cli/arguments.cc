#include "cli/arguments.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <bit>

#include "base/units.h"
#include "wire/shared_memory.h"

namespace dowse::cli {
namespace {

using analysis::Metric;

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

Result<analysis::Selection> ParseSelection(const SelectionArguments& arguments) {
  const auto from = ParseTimeOption("--from", arguments.from);
  const auto to =
      arguments.at ? ParseTimeOption("--at", arguments.at) : ParseTimeOption("--to", arguments.to);
  DOWSE_TRY(from.status());
  DOWSE_TRY(to.status());
  if (from->value_or(0) > to->value_or(UINT64_MAX))
    return Error("--from is later than the end of the span");

  const std::string name = arguments.metric.value_or(arguments.at ? "live" : "peak");
  const auto metric = static_cast<Metric>(std::ranges::find(analysis::kMetricNames, name) -
                                          analysis::kMetricNames.begin());
  if (metric == Metric::kLive && *from)
    return Error("live bytes belong to one moment; give it with --at, without --from");
  return analysis::Selection{metric,
                             *from,
                             *to,
                             arguments.pids,
                             arguments.threads,
                             arguments.focus,
                             arguments.skips,
                             arguments.heap,
                             arguments.labels};
}

Status CheckRecorded(const capture::Model& model, const analysis::Selection& selection) {
  if (!analysis::IsTime(selection.metric))
    return model.start.ignores_heap() ? Error("the capture was recorded with --no-heap") : Status();
  if (selection.heap != "malloc") return Error("--heap does not apply to time");
  if (selection.metric == Metric::kCpu ? model.has_cpu_time() : model.has_wall_time()) return {};
  return Error("the capture has no {0} time; record it with --{0}",
               analysis::NameOf(selection.metric));
}

}  // namespace

Result<std::optional<uint64_t>> ParseTimeOption(std::string_view option,
                                                const std::optional<std::string>& text) {
  if (!text) return std::optional<uint64_t>();
  const auto time = ParseDuration(*text);
  if (!time.ok()) return Error("{}: {}", option, MessageOf(time.status()));
  return std::optional<uint64_t>(time->count());
}

Result<collector::Options> ParseRecordOptions(const RunArguments& arguments) {
  const auto cpu_period_ns = ParsePeriod("--cpu", arguments.cpu);
  const auto wall_period_ns = ParsePeriod("--wall", arguments.wall);
  DOWSE_TRY(cpu_period_ns.status());
  DOWSE_TRY(wall_period_ns.status());
  if (!arguments.cpu && !arguments.wall && (arguments.no_callchain || !arguments.threads.empty())) {
    return Error("--thread and --no-callchain apply to time samples; add --cpu or --wall");
  }
  collector::Options options{.seed = arguments.seed,
                             .ignores_heap = arguments.no_heap,
                             .cpu_period_ns = arguments.cpu ? *cpu_period_ns : *wall_period_ns,
                             .wall_period_ns = *wall_period_ns,
                             .leaf_only = arguments.no_callchain,
                             .threads = arguments.threads};
  if (arguments.exact) {
    options.interval = 0;
  } else if (!absl::EqualsIgnoreCase(arguments.interval, "auto")) {
    const auto interval =
        ParseSizeOption("--interval", arguments.interval, 1, wire::kMaxIntervalBytes);
    DOWSE_TRY(interval.status());
    options.interval = *interval == 1 ? 0 : *interval;  // In other profilers too, 1 means "all".
  }
  const auto buffer = ParseSizeOption("--buffer", arguments.buffer, 1, wire::kMaxRingBytes);
  DOWSE_TRY(buffer.status());
  options.ring_bytes = std::bit_ceil(std::max<uint64_t>(*buffer, wire::kMinRingBytes));
  if (arguments.when_full == "drop") options.when_full = wire::WhenFull::kDrop;
  if (arguments.when_full == "stop") options.when_full = wire::WhenFull::kStop;
  return options;
}

Result<analysis::Answer> OpenAndAsk(const std::string& file, const SelectionArguments& arguments,
                                    capture::Detail least_detail, capture::Model& model) {
  auto selection = ParseSelection(arguments);
  DOWSE_TRY(selection.status());
  auto read = capture::ReadCapture(file, std::max(least_detail, selection->DetailNeeded()));
  DOWSE_TRY(read.status());
  model = *std::move(read);
  if (!arguments.metric && !arguments.at) selection->metric = analysis::DefaultMetric(model);
  if (arguments.metric || arguments.at) DOWSE_TRY(CheckRecorded(model, *selection));
  const bool asks_for_moment = arguments.at || selection->metric == Metric::kLive;
  if ((asks_for_moment ? selection->to_ns : selection->from_ns).value_or(0) > model.duration_ns) {
    return Error("that time is past the end of the recording, which lasts {}",
                 FormatDuration(model.duration_ns));
  }
  return analysis::Ask(model, *selection);
}

}  // namespace dowse::cli
