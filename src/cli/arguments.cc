#include "cli/arguments.h"

#include <absl/strings/match.h>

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

Result<analysis::Selection> ParseSelection(const SelectionArguments& arguments) {
  const auto from = ParseTimeOption("--from", arguments.from);
  const auto to =
      arguments.at ? ParseTimeOption("--at", arguments.at) : ParseTimeOption("--to", arguments.to);
  DOWSE_TRY(from.status());
  DOWSE_TRY(to.status());
  if (from->value_or(0) > to->value_or(UINT64_MAX))
    return Error("--from is later than the end of the span");
  if (arguments.heap != "malloc")
    return Error("the capture has no heap '{}', only malloc", arguments.heap);
  const std::string name = arguments.metric.value_or(arguments.at ? "live" : "peak");
  const auto metric = static_cast<Metric>(std::ranges::find(analysis::kMetricNames, name) -
                                          analysis::kMetricNames.begin());
  if (metric == Metric::kLive && *from)
    return Error("live bytes belong to one moment; give it with --at, without --from");
  return analysis::Selection{
      metric, *from, *to, arguments.pids, arguments.threads, arguments.focus, arguments.skips};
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
  collector::Options options{.seed = arguments.seed};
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
  const auto selection = ParseSelection(arguments);
  DOWSE_TRY(selection.status());
  auto read = capture::ReadCapture(file, std::max(least_detail, selection->DetailNeeded()));
  DOWSE_TRY(read.status());
  model = *std::move(read);
  const bool asks_for_moment = arguments.at || selection->metric == Metric::kLive;
  if ((asks_for_moment ? selection->to_ns : selection->from_ns).value_or(0) > model.duration_ns) {
    return Error("that time is past the end of the recording, which lasts {}",
                 FormatDuration(model.duration_ns));
  }
  return analysis::Ask(model, *selection);
}

}  // namespace dowse::cli
