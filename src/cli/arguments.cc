#include "cli/arguments.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fcntl.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace dowse::cli {
namespace {

using analysis::Metric;
using recording::Text;

bool NamesDump(const Text& text) {
  return text && !text->empty() && absl::ascii_isalpha((*text)[0]);
}

// Without a model, a dump's name stands for any time.
Result<std::optional<uint64_t>> ParseMoment(std::string_view option, const Text& text,
                                            const capture::Model* model) {
  if (!NamesDump(text)) return recording::ParseTimeOption(option, text);
  if (model == nullptr) return std::optional<uint64_t>(option == "--from" ? 0 : UINT64_MAX);
  const auto& dumps = model->dumps;
  const auto found = std::find_if(dumps.rbegin(), dumps.rend(),
                                  [&](const auto& dump) { return dump.name() == *text; });
  if (found != dumps.rend()) return std::optional(found->time_ns());
  return Error(
      "{}: '{}' is not a time such as 30s, and {}", option, *text,
      dumps.empty() ? "the capture has no dumps" : "not one of the dumps that `report` lists");
}

Result<analysis::Selection> ParseSelection(const SelectionArguments& arguments,
                                           const capture::Model* model) {
  const auto from = ParseMoment("--from", arguments.from, model);
  const auto to = arguments.at ? ParseMoment("--at", arguments.at, model)
                               : ParseMoment("--to", arguments.to, model);
  DOWSE_TRY(from.status());
  DOWSE_TRY(to.status());
  if (from->value_or(0) > to->value_or(UINT64_MAX))
    return Error("--from is later than the end of the span");

  const std::string name = arguments.metric.value_or(arguments.at ? "live" : "peak");
  const Metric metric = analysis::MetricNamed(name).value_or(Metric::kPeak);
  if (analysis::IsLevel(metric) && *from)
    return Error("{} bytes belong to one moment; give it with --at, without --from", name);
  return analysis::Selection{metric,
                             *from,
                             *to,
                             arguments.pids,
                             arguments.threads,
                             arguments.focus,
                             arguments.skips,
                             arguments.heap.value_or("malloc"),
                             arguments.labels,
                             arguments.keeps};
}

Status CheckImported(const capture::Model& model, Metric metric) {
  if (analysis::Holds(model, metric)) return {};
  if (model.start.has_snapshot())
    return Error(
        "the capture is a snapshot, which has only the metric held. `report` shows what is lost, "
        "and `diff` of two what grows");
  std::vector<std::string> held;
  for (const analysis::MetricInfo& other : analysis::kMetrics) {
    if (other.is_option && analysis::Holds(model, other.metric)) held.emplace_back(other.name);
  }
  return Error("the capture was imported from {}, which had no metric {}{}{}",
               model.start.import().format(), analysis::NameOf(metric),
               held.empty() ? "" : ", only ", absl::StrJoin(held, ", "));
}

Status CheckRecorded(const capture::Model& model, const analysis::Selection& selection) {
  if (model.start.has_import()) return CheckImported(model, selection.metric);
  if (analysis::IsOfMappings(selection.metric) &&
      (selection.heap != "malloc" || model.start.ignores_malloc()))
    return Error("mappings are recorded along with malloc's heap, and belong to no other");
  if (analysis::IsTime(selection.metric) && selection.heap != "malloc")
    return Error("--heap does not apply to time");
  if (analysis::NeedsFrees(selection.metric) && analysis::IsReleasedInBulk(model, selection.heap))
    return Error(
        "the pool {} is released in bulk, so its live blocks are not known; use --metric allocated",
        selection.heap);
  if (analysis::Holds(model, selection.metric)) return {};
  return Error("{}", analysis::InfoOf(selection.metric).if_unrecorded);
}

}  // namespace

Result<analysis::Profile> ReadProfile(const std::string& file, const SelectionArguments& arguments,
                                      capture::Detail least_detail, capture::Model& model) {
  const auto selection = ParseSelection(arguments, nullptr);
  DOWSE_TRY(selection.status());
  auto read = capture::ReadCapture(file, std::max(least_detail, selection->DetailNeeded()),
                                   arguments.interpreter_frames);
  DOWSE_TRY(read.status());
  model = *std::move(read);
  return ProfileAsTyped(model, arguments);
}

Result<analysis::Profile> ProfileAsTyped(const capture::Model& model,
                                         const SelectionArguments& arguments) {
  auto selection = ParseSelection(arguments, &model);
  DOWSE_TRY(selection.status());
  if (!arguments.metric && !arguments.at)
    selection->metric = analysis::DefaultMetric(model, selection->heap);
  if (arguments.metric || arguments.at) DOWSE_TRY(CheckRecorded(model, *selection));
  if (model.start.import().has_no_timeline() && (selection->from_ns || selection->to_ns))
    return Error("the capture was imported from {}, without times", model.start.import().format());
  if (!arguments.heap && model.start.has_import() && model.start.ignores_malloc() &&
      model.heaps.size() > 1 && !analysis::IsTime(selection->metric))
    selection->heap = model.heaps[capture::HeapId{1}];
  const bool asks_for_moment = arguments.at || analysis::IsLevel(selection->metric);
  if ((asks_for_moment ? selection->to_ns : selection->from_ns).value_or(0) > model.duration_ns) {
    return Error("that time is past the end of the recording, which lasts {}",
                 FormatDuration(model.duration_ns));
  }
  return analysis::ProfileOf(model, *selection);
}

std::string OptionsFor(const SelectionArguments& arguments) {
  std::vector<std::string> words;
  const auto add = [&](const std::string& option, const std::string& value) {
    if (value.starts_with('-')) return words.push_back(option + "=" + value);
    if (!value.empty()) words.insert(words.end(), {option, value});
  };
  add("--at", arguments.at.value_or(""));
  add("--from", arguments.from.value_or(""));
  add("--to", arguments.to.value_or(""));
  for (const int32_t pid : arguments.pids) add("--pid", std::to_string(pid));
  for (const std::string& thread : arguments.threads) add("--thread", thread);
  add("--heap", arguments.heap.value_or(""));
  for (const std::string& label : arguments.labels) add("--label", label);
  add("--focus", arguments.focus);
  for (const std::string& pattern : arguments.skips) add("--skip", pattern);
  for (const std::string& pattern : arguments.keeps) add("--keep", pattern);
  if (arguments.interpreter_frames != capture::InterpreterFrames{})
    words.emplace_back("--interpreter-frames");
  return ShellWords(words);
}

Result<analysis::Suppressions> ReadSuppressions(const std::vector<std::string>& paths) {
  analysis::Suppressions suppressions;
  for (const std::string& path : paths) {
    const auto text = ReadSmallFile(path, analysis::kMostSuppressionBytes);
    DOWSE_TRY(text.status());
    DOWSE_TRY(suppressions.Add(path, *text));
  }
  return suppressions;
}

}  // namespace dowse::cli
